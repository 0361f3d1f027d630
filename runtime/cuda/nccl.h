// The calls that Argand makes of NCCL, which is loaded only for a device that has a group.
#pragma once

#include <memory>
#include <string>

#include "runtime/cuda/driver.h"
#include "runtime/group.h"

namespace argand::cuda {

struct CollectiveCall {
  Collective kind;
  DType dtype;
  int64_t count;

  auto operator<=>(const CollectiveCall&) const = default;
};

// One communicator. Calls come one at a time; Join and Submit need a Context::Scope.
class Nccl {
 public:
  static absl::StatusOr<std::unique_ptr<Nccl>> Load();
  virtual ~Nccl() = default;

  // One rank makes the id, and all join with it. Joining waits for the others.
  virtual absl::StatusOr<std::string> NewId() = 0;
  virtual absl::Status Join(const std::string& id, int rank, int size) = 0;

  // In place.
  virtual absl::Status Submit(const CollectiveCall& call, void* data, CUstream stream) = 0;
  // Whether NCCL has met an error in the background, such as a closed connection.
  virtual absl::Status CheckProgress() = 0;

  // One of these comes last. Both wait until every graph that holds a collective is destroyed, and
  // may wait for the machine's other ranks to do the same. Abort first ends running collectives.
  virtual void Destroy() = 0;
  virtual void Abort() = 0;
};

}  // namespace argand::cuda
