// Convolutions by cuDNN, which is loaded when the first step needs it.
#pragma once

#include <span>

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/context.h"

namespace argand::cuda {

// A handle and a workspace for one stream. Calls that may overlap each need their own.
// Everything here needs a Context::Scope.
class Dnn {
 public:
  static absl::StatusOr<std::unique_ptr<Dnn>> Create(Context& context, CUstream stream,
                                                     Workspaces& workspaces);
  virtual ~Dnn() = default;

  // Does all that a capture forbids. Every Prepare comes before the first Submit, and the
  // convolution must stay where it is. Gives kUnimplemented if cuDNN has no deterministic way.
  virtual absl::Status Prepare(const schema::ConvolutionT& convolution) = 0;
  virtual absl::Status Submit(const schema::ConvolutionT& convolution,
                              std::span<void* const> operands) const = 0;
};

}  // namespace argand::cuda
