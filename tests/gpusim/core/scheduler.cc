#include "tests/gpusim/core/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

void Clock::Advance(size_t queue, uint64_t count) {
  if (queue >= counts_.size()) counts_.resize(queue + 1);
  counts_[queue] = std::max(counts_[queue], count);
}

void Clock::Join(const Clock& other) {
  for (size_t queue = 0; queue < other.counts_.size(); ++queue) Advance(queue, other[queue]);
}

bool Clock::Includes(const Clock& other) const {
  for (size_t queue = 0; queue < other.counts_.size(); ++queue) {
    if ((*this)[queue] < other[queue]) return false;
  }
  return true;
}

int Scheduler::OpenQueue() {
  // Reusing drained queues keeps the clocks short.
  size_t queue = 0;
  while (queue < queues_.size() && (queues_[queue].open || !queues_[queue].pending.empty())) {
    ++queue;
  }
  if (queue == queues_.size()) queues_.emplace_back();
  queues_[queue].open = true;
  return queue;
}

void Scheduler::Enqueue(int queue, Clock& clock, Work work) {
  clock.Join(finished_);
  queues_[queue].pending.push_back({std::move(work), clock});
  clock.Advance(queue, clock[queue] + 1);
}

bool Scheduler::RunUntil(const Clock& clock) {
  try {
    std::vector<bool> held_up(queues_.size());
    while (!HasReached(clock)) {
      std::vector<size_t> ready;
      for (size_t queue = 0; queue < queues_.size(); ++queue) {
        if (held_up[queue] || finished_[queue] >= clock[queue]) continue;
        if (HasReached(queues_[queue].pending.front().after)) ready.push_back(queue);
      }
      if (ready.empty()) return false;
      const size_t chosen = ready[machine_.random() % ready.size()];
      held_up[chosen] = !RunNext(chosen);
      PruneHistory();
    }
    return true;
  } catch (const Failure&) {
    for (size_t queue = 0; queue < queues_.size(); ++queue) {
      finished_.Advance(queue, finished_[queue] + queues_[queue].pending.size());
      queues_[queue].pending.clear();
    }
    throw;
  }
}

bool Scheduler::RunNext(size_t queue) {
  const Pending& next = queues_[queue].pending.front();
  std::optional<Footprint> footprint = Run(next.work);
  if (!footprint) return false;
  for (size_t other = 0; other < queues_.size(); ++other) {
    const std::deque<Finished>& history = queues_[other].history;
    for (const Finished& past : std::views::reverse(history)) {
      if (past.position < next.after[other]) break;
      CheckNoConflict(machine_.memory, next.work.name, *footprint, past.name, past.footprint);
    }
  }
  queues_[queue].history.push_back({finished_[queue], next.work.name, *std::move(footprint)});
  finished_.Advance(queue, finished_[queue] + 1);
  queues_[queue].pending.pop_front();
  return true;
}

void Scheduler::PruneHistory() {
  for (size_t queue = 0; queue < queues_.size(); ++queue) {
    uint64_t ordered = finished_[queue];
    for (const Queue& other : queues_) {
      if (!other.pending.empty()) ordered = std::min(ordered, other.pending.front().after[queue]);
    }
    std::deque<Finished>& history = queues_[queue].history;
    while (!history.empty() && history.front().position < ordered) history.pop_front();
  }
}

}  // namespace argand::gpusim
