// A GPU's part in a group: its collectives, and waiting for them in a way that can be given up.
#pragma once

#include <array>
#include <functional>
#include <future>
#include <mutex>
#include <set>
#include <thread>

#include "absl/functional/function_ref.h"

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/ballot.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/nccl.h"
#include "runtime/patience.h"

namespace argand::cuda {

// A collective whose peer has gone spins on the GPU for ever, and so would any call that blocks on
// it. The host therefore polls, and gives up at the first sign of trouble or after the group's
// timeout. A watchdog does the same while the host is elsewhere, as when PyTorch waits for a loss.
//
// Giving up aborts NCCL. The queue then drains, and the Ballot holds back each step in it. No
// collective can be queued again, but all else on the device goes on working.
//
// Everything here needs a Context::Scope.
class Communicator {
 public:
  // Every rank calls this, with a library that has loaded. `context` will own the result.
  static absl::StatusOr<std::unique_ptr<Communicator>> Join(Context& context,
                                                            const std::shared_ptr<Group>& group,
                                                            std::unique_ptr<Nccl> nccl);
  ~Communicator();

  // Keeps other threads from queueing collectives. It is taken before the CaptureMutex.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> Lock() { return std::unique_lock(mutex_); }

  // These fail only if the driver does. Giving up just ends the wait.
  absl::Status AwaitQueue();
  absl::Status Await(CUevent event);
  // Why this rank has given up, unless a call has returned that already. It does not wait.
  absl::Status CheckRanks();

  // Peers connect in a collective's first run, which a capture forbids. This makes those runs, with
  // all other ranks. If the entry has only collectives that have run, it involves no other rank.
  absl::Status WarmUp(const schema::EntryT& entry);

  // `stream` is the queue, or is being captured.
  absl::Status Submit(const schema::NodeT& node, void* data, CUstream stream);
  // Follows a step's last collective on its stream.
  absl::Status SubmitVote(void* fault_flag, CUstream stream);

  // For graphs that hold collectives, which an abort has to destroy first.
  Owned<CUgraphExec> Adopt(CUgraphExec graph);
  absl::Status Launch(CUgraphExec graph);

 private:
  Communicator(Context& context, std::shared_ptr<Group> group, std::unique_ptr<Nccl> nccl);
  absl::Status Open();

  absl::Status Poll(const char* name, absl::FunctionRef<CUresult()> query);
  // Notes how far the GPU has come, and gives up if there is reason to. The watchdog may not ask
  // the group, whose engine the program's own thread may be using.
  void Watch(bool asks_group);
  void WatchFromAnotherThread();
  // For NCCL's calls that block until all ranks have made them. One that outlasts the timeout is
  // left behind on a thread of its own, so it must own what it uses.
  absl::Status CallWithTimeout(const char* deed, std::function<absl::Status()> call);
  // `work` puts collectives on the queue.
  absl::Status Enqueue(absl::FunctionRef<absl::Status()> work);
  absl::Status SubmitCall(const CollectiveCall& call, void* data, CUstream stream);

  // Does nothing if `reason` is OK, or after the first time.
  void GiveUp(const absl::Status& reason);
  // The failure, for a caller that passes it on to the user.
  absl::Status Report();
  // Only the first call does anything.
  void Close();

  Context& context_;
  const Driver& driver_;
  std::shared_ptr<Group> group_;
  std::shared_ptr<Nccl> nccl_;
  std::unique_ptr<Ballot> ballot_;

  std::recursive_mutex mutex_;
  absl::Status failure_;
  bool is_reported_ = false;
  // Some step's update ignores the fault flag, so a failure may leave anything in the state.
  bool has_unguarded_update_ = false;
  std::set<CollectiveCall> warm_;
  std::set<CUgraphExec> graphs_;
  // The ends of the latest launches. The host stays within these, since the driver would block it
  // once the queue was full.
  std::array<CUevent, 4> ends_{};
  size_t launches_ = 0, finished_ = 0;
  // With the oldest launch that has not finished.
  Patience patience_;
  // The call that was left behind, if any, and the memory that it may yet use.
  std::future<absl::Status> blocked_call_;
  Memory scratch_;
  std::jthread watchdog_;
};

}  // namespace argand::cuda
