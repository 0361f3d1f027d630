// Copies to the host that nobody has to wait for.
#pragma once

#include "runtime/cuda/context.h"

namespace argand::cuda {

// A ring of `slots` pinned places of `bytes` each.
absl::StatusOr<std::unique_ptr<Downloader>> CreateDownloader(std::shared_ptr<Context> context,
                                                             int64_t bytes, int64_t slots);

}  // namespace argand::cuda
