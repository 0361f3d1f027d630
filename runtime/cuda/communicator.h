// A GPU's part in a group: its collectives, and waiting for them in a way that can be given up.
#pragma once

#include <array>
#include <mutex>
#include <set>

#include "absl/functional/function_ref.h"

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/nccl.h"

namespace argand::cuda {

// A collective whose peer has gone spins on the GPU for ever, and so would any call that blocks on
// it. The host therefore polls, and aborts at the first sign of trouble. What was queued then runs
// on half-reduced values, so the failure lasts and nothing can be read from the device again.
//
// Everything here needs a Context::Scope.
class Communicator {
 public:
  // Every rank calls this, with a library that has loaded. `context` will own the result.
  static absl::StatusOr<std::unique_ptr<Communicator>> Join(Context& context,
                                                            std::shared_ptr<Group> group,
                                                            std::unique_ptr<Nccl> nccl);
  ~Communicator();

  // Keeps other threads from queueing collectives. It is taken before the CaptureMutex.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(mutex_); }

  absl::Status AwaitQueue();
  absl::Status Await(CUevent event);

  // Peers connect in a collective's first run, which a capture forbids. This makes those runs, with
  // all other ranks. If the entry has only collectives that have run, it involves no other rank.
  absl::Status WarmUp(const schema::EntryT& entry);

  // `stream` is the queue, or is being captured.
  absl::Status Submit(const schema::NodeT& node, void* data, CUstream stream);

  // For graphs that hold collectives, which an abort has to destroy first.
  Owned<CUgraphExec> Adopt(CUgraphExec graph);
  absl::Status Launch(CUgraphExec graph);

 private:
  Communicator(Context& context, std::shared_ptr<Group> group, std::unique_ptr<Nccl> nccl);

  absl::Status Poll(const char* name, absl::FunctionRef<CUresult()> query);
  // `work` puts collectives on the queue.
  absl::Status Enqueue(absl::FunctionRef<absl::Status()> work);
  // Only the first call does anything.
  void Close();

  Context& context_;
  const Driver& driver_;
  std::shared_ptr<Group> group_;
  std::unique_ptr<Nccl> nccl_;

  std::recursive_mutex mutex_;
  absl::Status failure_;
  std::set<CollectiveCall> warm_;
  std::set<CUgraphExec> graphs_;
  // The ends of the latest launches. The host stays within these, since the driver would block it
  // once the queue was full.
  std::array<CUevent, 4> ends_{};
  size_t launches_ = 0;
};

}  // namespace argand::cuda
