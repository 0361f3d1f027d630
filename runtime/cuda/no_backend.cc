// Takes the place of this folder's other sources where the CUDA toolkit's headers are missing.
#include "runtime/cuda/backend.h"

namespace argand::cuda {

absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int ordinal,
                                                     const std::shared_ptr<Group>& group) {
  return absl::UnavailableError("CUDA is not available: Argand was built without the CUDA toolkit");
}

}  // namespace argand::cuda
