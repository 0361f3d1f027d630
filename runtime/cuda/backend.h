// An NVIDIA GPU as a device.
#pragma once

#include "runtime/backend.h"

namespace argand::cuda {

absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int ordinal,
                                                     const std::shared_ptr<Group>& group,
                                                     const FrameworkHooks& framework = {});

}  // namespace argand::cuda
