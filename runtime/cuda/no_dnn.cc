// Takes the place of dnn.cc in a build without cuDNN's headers.
#include "runtime/cuda/dnn.h"

namespace argand::cuda {

absl::StatusOr<std::unique_ptr<Dnn>> Dnn::Create(Context&, CUstream, Workspaces&) {
  return absl::UnavailableError("the step needs cuDNN, but Argand was built without its headers");
}

}  // namespace argand::cuda
