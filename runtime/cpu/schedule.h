// Runs a graph of kernels on a thread pool, with no barriers, locks or allocation.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/cpu/signal.h"
#include "runtime/cpu/thread_pool.h"

namespace argand::cpu {

using KernelSignature = void(void* const* operands, int64_t begin, int64_t end, void* scratch);
using KernelFunction = std::function<KernelSignature>;

double SecondsOf(absl::FunctionRef<void()> work);

struct Kernel {
  KernelFunction function;
  void* const* operands;
  // Below 2^31.
  int64_t tasks;
  // The earlier kernels that must have finished.
  std::vector<uint32_t> after;
  // For a Sequence, which then gives it a schedule of its own.
  bool runs_alone = false;
  // Whether it touches so much memory that one core's caches should keep that from run to run.
  bool is_heavy = false;
};

// The thread that finishes a node's last dependency deals the node's tasks into lanes, one for each
// thread and the same on every run, and announces it in a log that all threads follow. A thread
// empties its own lanes from the front, and with none left steals from the back of the others'.
// A node of one task is usually not announced: the thread that made it ready just runs it.
// But a heavy one goes to the calling thread, unless that stays busy for a while.
//
// The log only gives hints. A lane holds tasks only while they may run, so a thread that comes back
// from a long absence can act on any stale entry, and a run never waits for one that holds no work.
class Schedule final : private Job {
 public:
  // Thread t's scratch starts at `scratch + t * scratch_stride`, and has room for a word.
  Schedule(ThreadPool& pool, std::span<const Kernel> kernels, std::byte* scratch,
           int64_t scratch_stride);
  ~Schedule();

  void Run();
  // Runs the tasks in turn on the calling thread, and gives their seconds. The scratch is forgotten
  // wherever the lane of another of so many `threads` would start.
  std::vector<double> TimeTasks(int threads);

 private:
  struct Lane;
  struct Node;
  struct Participant;

  void Work(int thread) override;
  void Announce(Node& node);
  bool IsAnnounced(uint64_t position) const;
  Node& AnnouncedAt(uint64_t position);
  void RunOwnLane(Node& node, Participant& self);
  bool Steal(Node& node, Participant& self);
  void Retire(Node& node, uint32_t tasks, Participant& self);
  Node* ReleaseSuccessors(const Node& node, const Participant& self);

  ThreadPool& pool_;
  std::byte* scratch_;
  int64_t scratch_stride_;
  std::vector<Node> nodes_;
  std::vector<Node*> roots_;
  // False if no two tasks could ever run at once.
  bool parallel_ = false;

  // A ring with room for a whole run. Positions grow for ever; an entry holds its position plus
  // one in the high half and a node's index in the low half.
  std::vector<std::atomic<uint64_t>> log_;
  alignas(kCacheLine) std::atomic<uint64_t> log_end_ = 0;
  // Where the present run's entries begin.
  alignas(kCacheLine) std::atomic<uint64_t> log_begin_ = 0;
  std::atomic<int64_t> unfinished_nodes_ = 0;
  Signal progress_;
};

}  // namespace argand::cpu
