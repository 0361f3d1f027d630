// The processes that train one model together, each on its own part of every batch.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"

#include "support/dtype.h"

namespace argand {

// Artifacts store these numbers.
enum class Collective : uint8_t { kSum, kMaximum, kFromFirstRank };

// An engine such as MPI. A CPU's steps send their gradients through it; GPUs only use it to find
// each other, and then use NCCL. Calls come from any thread, but one at a time.
class Group {
 public:
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds kDefaultTimeout = std::chrono::minutes(30);

  // `local_rank` counts the processes of one machine, and chooses the GPU.
  Group(int rank, int size, int local_rank = 0)
      : rank_(rank), size_(size), local_rank_(local_rank) {}
  virtual ~Group() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }

  // How long one wait for the other ranks may last, on a GPU too. Any thread may use these.
  Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  // For the error's message: what a user changes to wait longer.
  virtual std::string TimeoutSetting() const { return "Group::set_timeout"; }

  // Replaces host memory with the result, which has the same bits on every rank. All ranks make
  // the same calls in the same order. `dtype` is u8, i32, i64, f32 or f64. Gives kAborted if a
  // rank has ended, or the timeout has passed.
  virtual absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) = 0;

  // A GPU would wait out the timeout for a rank that has ended early. So it notes each launch that
  // has collectives, and asks while it waits whether a rank has left without its part in them.
  virtual void NoteLaunch() {}
  virtual absl::Status CheckOthers() { return absl::OkStatus(); }
  // The GPU has given up on the other ranks, so this rank is out of step with them.
  virtual void NoteFailure(const absl::Status& failure) {}

 private:
  int rank_, size_, local_rank_;
  std::atomic<Seconds> timeout_ = kDefaultTimeout;
};

// The processes that `mpirun`, `mpiexec` or `srun` started with this one, or null if it runs alone.
// Only then is MPI loaded, and unless the program has initialised it, this does. The timeout is
// ARGAND_RANK_TIMEOUT, in seconds. MPI cannot give up joining, so a timeout here ends the process.
absl::StatusOr<std::shared_ptr<Group>> JoinMpi();

}  // namespace argand
