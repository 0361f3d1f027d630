// Queues work, and runs it only when the host waits for it.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "tests/gpusim/core/machine.h"

namespace argand::gpusim {

// A point in time, as a vector clock: how much of each queue's work comes before it.
class Clock {
 public:
  uint64_t operator[](size_t queue) const { return queue < counts_.size() ? counts_[queue] : 0; }
  void Advance(size_t queue, uint64_t count);
  void Join(const Clock& other);
  bool Includes(const Clock& other) const;

 private:
  std::vector<uint64_t> counts_;
};

class Scheduler {
 public:
  explicit Scheduler(Machine& machine) : machine_(machine) {}

  int OpenQueue();
  // The queue's work still runs when something waits for it.
  void CloseQueue(int queue) { queues_[queue].open = false; }

  // `clock` says what the work comes after, and moves on to its end.
  void Enqueue(int queue, Clock& clock, Work work);
  bool HasReached(const Clock& clock) const { return finished_.Includes(clock); }
  // Runs the work before `clock` and no other. False if other ranks hold some of it up. A failure
  // discards all queued work.
  bool RunUntil(const Clock& clock);

 private:
  struct Pending {
    Work work;
    Clock after;
  };
  struct Finished {
    uint64_t position;
    std::string name;
    Footprint footprint;
  };
  struct Queue {
    bool open = false;
    std::deque<Pending> pending;
    std::deque<Finished> history;  // What some pending work is not ordered after.
  };

  bool RunNext(size_t queue);
  void PruneHistory();

  Machine& machine_;
  std::deque<Queue> queues_;
  Clock finished_;  // The host has waited for all of this, so new work comes after it.
};

}  // namespace argand::gpusim
