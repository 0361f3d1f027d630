// The processes that train one model together, each on its own part of every batch.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

#include "support/dtype.h"

namespace argand {

// Artifacts store these numbers.
enum class Collective : uint8_t { kSum, kMaximum, kFromFirstRank };

// An engine such as MPI. A CPU's steps send their gradients through it; GPUs only use it to find
// each other, and then use NCCL. Calls come from any thread, but one at a time.
class Group {
 public:
  // `local_rank` counts the processes of one machine, and chooses the GPU.
  Group(int rank, int size, int local_rank = 0)
      : rank_(rank), size_(size), local_rank_(local_rank) {}
  virtual ~Group() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }

  // Replaces host memory with the result, which has the same bits on every rank. All ranks make
  // the same calls in the same order. `dtype` is u8, i32, i64, f32 or f64.
  virtual absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) = 0;

  // A GPU would wait for ever for a rank that has ended early. So it notes each launch that has
  // collectives, and asks while it waits whether a rank has left without its part in them.
  virtual void NoteLaunch() {}
  virtual absl::Status CheckOthers() { return absl::OkStatus(); }

 private:
  int rank_, size_, local_rank_;
};

// The processes that Open MPI's `mpirun` started with this one, or null if it runs alone. Only
// then is MPI loaded, and unless the program has initialised it, this does.
absl::StatusOr<std::shared_ptr<Group>> JoinMpi();

}  // namespace argand
