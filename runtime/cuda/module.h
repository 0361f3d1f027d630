// An artifact's kernels: a cubin that fits the GPU, or else the PTX, compiled by the driver.
#pragma once

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/context.h"

namespace argand::cuda {

// A cubin, or PTX that ends in a NUL. Needs a Context::Scope, and the caller unloads it.
absl::StatusOr<CUmodule> LoadImage(const Driver& driver, const void* image);

// Both need a Context::Scope.
absl::StatusOr<Owned<CUmodule>> LoadModule(Context& context, const schema::ProgramT& program);

// Also loads the kernel, which older drivers cannot do during a capture.
absl::StatusOr<CUfunction> FindKernel(const Driver& driver, CUmodule module,
                                      const schema::CudaKernelT& kernel);

}  // namespace argand::cuda
