#include "runtime/cpu/schedule.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

namespace argand::cpu {
namespace {

struct alignas(uint64_t) TaskRange {
  uint32_t size() const { return end - begin; }

  uint32_t begin = 0;
  uint32_t end = 0;
};
static_assert(std::atomic<TaskRange>::is_always_lock_free);

enum class Side { kFront, kBack };

// Counts down from `total`, and is ready for the next run once it has reached zero.
class Countdown {
 public:
  void Reset(uint32_t total) { left_ = total_ = total; }

  // True for the call that reaches zero, which sees all that the other callers wrote.
  bool Subtract(uint32_t count) {
    if (count == total_) return true;
    if (left_.fetch_sub(count, std::memory_order_acq_rel) != count) return false;
    left_.store(total_, std::memory_order_relaxed);
    return true;
  }

 private:
  uint32_t total_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> left_ = 0;
};

void DoNothing(void* const*, int64_t, int64_t, void*) {}

}  // namespace

struct alignas(kCacheLine) Schedule::Lane {
  // Takes half of what is left: few claims in all, and small ones at the end, where balance counts.
  TaskRange Claim(Side side) {
    TaskRange all = tasks.load(std::memory_order_relaxed);
    while (all.size() > 0) {
      const uint32_t count = std::max(all.size() / 2, 1U);
      const uint32_t cut = side == Side::kFront ? all.begin + count : all.end - count;
      const TaskRange front{all.begin, cut};
      const TaskRange back{cut, all.end};
      if (tasks.compare_exchange_weak(all, side == Side::kFront ? back : front,
                                      std::memory_order_acquire, std::memory_order_relaxed)) {
        return side == Side::kFront ? front : back;
      }
    }
    return {};
  }

  std::atomic<TaskRange> tasks{};
};

struct Schedule::Node {
  KernelFunction function;
  void* const* operands = nullptr;
  uint32_t tasks = 0;
  bool waits_for_caller = false;
  // How often it has been announced.
  uint64_t announcements = 0;
  std::vector<Node*> successors;
  std::vector<Lane> lanes;
  Countdown dependencies;
  Countdown unfinished_tasks;
};

// One thread's private part of a run.
struct Schedule::Participant {
  // Kernels keep a memo in the scratch's first word, which holds for one run of one node.
  void Run(const Node& node, TaskRange range) {
    const std::pair run(&node, node.announcements);
    if (std::exchange(last, run) != run || node.tasks == 1) *static_cast<int64_t*>(scratch) = 0;
    node.function(node.operands, range.begin, range.end, scratch);
  }

  size_t thread;
  void* scratch;
  // Not yet subtracted from `unfinished_nodes_`, which every idle thread watches.
  int64_t finished_nodes = 0;
  std::pair<const Node*, uint64_t> last;
};

Schedule::Schedule(ThreadPool& pool, std::span<const Kernel> kernels, std::byte* scratch,
                   int64_t scratch_stride)
    : pool_(pool),
      scratch_(scratch),
      scratch_stride_(scratch_stride),
      nodes_(kernels.size()),
      log_(std::bit_ceil(kernels.size())) {
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    Node& node = nodes_[i];
    // An empty kernel still passes on its dependencies.
    node.function = kernel.tasks == 0 ? DoNothing : kernel.function;
    node.tasks = std::max<int64_t>(kernel.tasks, 1);
    node.waits_for_caller = kernel.is_heavy && node.tasks == 1;
    node.operands = kernel.operands;
    node.lanes = std::vector<Lane>(std::min<size_t>(node.tasks, pool.threads()));
    node.dependencies.Reset(kernel.after.size());
    node.unfinished_tasks.Reset(node.tasks);
    for (uint32_t earlier : kernel.after) nodes_[earlier].successors.push_back(&node);
    if (kernel.after.empty()) roots_.push_back(&node);

    const bool follows_previous = i == 0 || std::ranges::count(kernel.after, i - 1) > 0;
    if (pool.threads() > 1 && (node.tasks > 1 || !follows_previous)) parallel_ = true;
  }
}

Schedule::~Schedule() { pool_.Forget(*this); }

void Schedule::Run() {
  const IeeeArithmetic arithmetic;
  if (!parallel_) {
    Participant alone{0, scratch_};
    for (const Node& node : nodes_) alone.Run(node, {0, node.tasks});
    return;
  }
  log_begin_.store(log_end_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  unfinished_nodes_.store(std::ssize(nodes_), std::memory_order_release);
  for (Node* root : roots_) Announce(*root);
  pool_.Run(*this);
}

double SecondsOf(absl::FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> Schedule::TimeTasks(int threads) {
  const IeeeArithmetic arithmetic;
  std::vector<double> seconds;
  for (const Node& node : nodes_) {
    const uint64_t lanes = std::min<uint64_t>(node.tasks, threads);
    for (uint64_t lane = 0; lane < lanes; ++lane) {
      Participant thread{0, scratch_};
      for (uint32_t task = node.tasks * lane / lanes; task < node.tasks * (lane + 1) / lanes;
           ++task) {
        seconds.push_back(SecondsOf([&] { thread.Run(node, {task, task + 1}); }));
      }
    }
  }
  return seconds;
}

void Schedule::Work(int thread) {
  Participant self{static_cast<size_t>(thread), scratch_ + thread * scratch_stride_};
  // The next entries of the log at which to empty this thread's lane, and to steal.
  uint64_t own = log_begin_.load(std::memory_order_relaxed);
  uint64_t theirs = own;
  const auto is_done = [this] { return unfinished_nodes_.load() == 0; };
  while (!is_done()) {
    if (IsAnnounced(own)) {
      RunOwnLane(AnnouncedAt(own++), self);
    } else if (theirs != own) {
      if (!Steal(AnnouncedAt(theirs), self)) ++theirs;
    } else if (const int64_t finished = std::exchange(self.finished_nodes, 0)) {
      if (unfinished_nodes_.fetch_sub(finished) == finished) progress_.Notify();
    } else {
      progress_.Await([&] { return IsAnnounced(own) || is_done(); });
    }
  }
}

void Schedule::Announce(Node& node) {
  ++node.announcements;
  const uint64_t lanes = node.lanes.size();
  const auto start_of = [&](uint64_t lane) {
    return static_cast<uint32_t>(node.tasks * lane / lanes);
  };
  for (uint64_t lane = 0; lane < lanes; ++lane) {
    node.lanes[lane].tasks.store({start_of(lane), start_of(lane + 1)}, std::memory_order_release);
  }
  const uint64_t position = log_end_.fetch_add(1, std::memory_order_relaxed);
  log_[position & (log_.size() - 1)].store((position + 1) << 32 | (&node - nodes_.data()));
  progress_.Notify();
}

bool Schedule::IsAnnounced(uint64_t position) const {
  // An entry from a later lap counts too, so that a thread that has fallen behind catches up.
  const uint64_t stamp = log_[position & (log_.size() - 1)].load() >> 32;
  return static_cast<int32_t>(stamp - (position + 1)) >= 0;
}

Schedule::Node& Schedule::AnnouncedAt(uint64_t position) {
  const uint64_t entry = log_[position & (log_.size() - 1)].load(std::memory_order_acquire);
  return nodes_[static_cast<uint32_t>(entry)];
}

void Schedule::RunOwnLane(Node& node, Participant& self) {
  if (self.thread >= node.lanes.size()) return;
  Lane& lane = node.lanes[self.thread];
  uint32_t count = 0;
  for (TaskRange range; (range = lane.Claim(Side::kFront)).size() > 0; count += range.size()) {
    self.Run(node, range);
  }
  if (count > 0) Retire(node, count, self);
}

bool Schedule::Steal(Node& node, Participant& self) {
  if (node.waits_for_caller) {
    constexpr auto kPatience = std::chrono::microseconds(5);
    const auto start = std::chrono::steady_clock::now();
    while (node.lanes[0].tasks.load(std::memory_order_relaxed).size() > 0 &&
           std::chrono::steady_clock::now() - start < kPatience) {
    }
  }
  for (size_t i = 1; i <= node.lanes.size(); ++i) {
    const TaskRange range = node.lanes[(self.thread + i) % node.lanes.size()].Claim(Side::kBack);
    if (range.size() == 0) continue;
    self.Run(node, range);
    Retire(node, range.size(), self);
    return true;
  }
  return false;
}

void Schedule::Retire(Node& node, uint32_t tasks, Participant& self) {
  if (!node.unfinished_tasks.Subtract(tasks)) return;
  ++self.finished_nodes;
  for (Node* next = ReleaseSuccessors(node, self); next != nullptr;
       next = ReleaseSuccessors(*next, self)) {
    self.Run(*next, {0, 1});
    ++self.finished_nodes;
  }
}

// Announces the successors that are now ready, except that it may return one of a single task.
Schedule::Node* Schedule::ReleaseSuccessors(const Node& node, const Participant& self) {
  Node* kept = nullptr;
  for (Node* successor : node.successors) {
    if (!successor->dependencies.Subtract(1)) continue;
    if (kept == nullptr && successor->tasks == 1 &&
        (self.thread == 0 || !successor->waits_for_caller)) {
      kept = successor;
    } else {
      Announce(*successor);
    }
  }
  return kept;
}

}  // namespace argand::cpu
