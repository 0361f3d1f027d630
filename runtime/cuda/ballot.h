// How the GPUs agree, after a step's last collective and before its update, that its sums are true.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

#include "runtime/cuda/nccl.h"

namespace argand::cuda {

// Once NCCL is aborted, its kernels stop waiting and pass on whatever their buffers hold. So a
// collective may end in rubbish with no error, on the rank that aborts and on its peers.
//
// Each step therefore ends in a vote, which is a sum. A rank gives the step's token, or zero if its
// host has halted, as a host does before it aborts. Only if no rank had aborted by the end of its
// collectives do all give the token. Tokens never repeat, so no stale buffer holds the right sum.
// A wrong one sets the fault flag, which holds the update back. That happens on the GPU and before
// the update begins, so nothing that the host does can stop an update halfway.
//
// Everything but Halt and is_halted needs a Context::Scope, destruction included.
class Ballot {
 public:
  static constexpr CollectiveCall kCall = {Collective::kSum, DType::kI64, 1};

  static absl::StatusOr<std::unique_ptr<Ballot>> Create(const Driver& driver, CUstream queue,
                                                        int ranks);
  ~Ballot();

  // Queues a vote. `sum` submits kCall on the given memory. `fault_flag` may be null.
  absl::Status Submit(CUstream stream, void* fault_flag,
                      absl::FunctionRef<absl::Status(void*)> sum);

  // Makes every vote fail that this rank has yet to take part in.
  void Halt();
  // After Halt, and once a vote has failed.
  bool is_halted() const;

 private:
  Ballot(const Driver& driver, int ranks) : driver_(driver), ranks_(ranks) {}
  absl::Status Open(CUstream queue);

  const Driver& driver_;
  uint64_t ranks_;
  // No Owned handles, which would keep alive the context that owns this.
  CUmodule module_ = nullptr;
  CUfunction cast_ = nullptr, count_ = nullptr;
  // Three words: the vote, the token, and a flag for steps that have none.
  CUdeviceptr slip_ = 0;
  // Pinned, so that the host can write it while the queue is stuck.
  uint32_t* halted_ = nullptr;
};

}  // namespace argand::cuda
