// An entry point as one CUDA graph, or as the same nodes launched one by one.
#pragma once

#include "runtime/backend.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/uploader.h"

namespace argand::cuda {

// All the arguments outlive the result.
absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(Context& context, Uploader& uploader,
                                                           const schema::ProgramT& program,
                                                           const schema::EntryT& entry,
                                                           bool use_graph);

}  // namespace argand::cuda
