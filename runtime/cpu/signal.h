// Waiting for a condition that is usually microseconds away, and sometimes minutes.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace argand::cpu {

inline constexpr size_t kCacheLine = 64;

// The condition must read, and the notifier must have written, sequentially consistent atomics:
// then either the waiter sees the change or the notifier sees the waiter.
class alignas(kCacheLine) Signal {
 public:
  // Spins, then yields, then sleeps, until `condition` holds.
  void Await(absl::FunctionRef<bool()> condition);

  // Costs one load unless a thread sleeps.
  void Notify() {
    if (has_sleepers_.load() && has_sleepers_.exchange(false)) WakeAll();
  }

 private:
  void WakeAll();

  std::atomic<bool> has_sleepers_ = false;
  std::atomic<uint32_t> wakeups_ = 0;
};

}  // namespace argand::cpu
