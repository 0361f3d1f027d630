// Takes the place of nccl.cc in a build without NCCL's header.
#include "runtime/cuda/nccl.h"

namespace argand::cuda {

absl::StatusOr<std::unique_ptr<Nccl>> Nccl::Load() {
  return absl::UnavailableError("several GPUs need NCCL, but Argand was built without its header");
}

}  // namespace argand::cuda
