#include "runtime/cpu/signal.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

namespace argand::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// Covers the wait for another thread's last task, and a training loop's work between replays.
constexpr auto kSpinTime = std::chrono::microseconds(100);
// Waking takes tens of microseconds, which is little after a wait this long.
constexpr auto kYieldTime = std::chrono::milliseconds(2);
constexpr int kSpinsPerClockReading = 32;

bool SpinFor(absl::FunctionRef<bool()> condition) {
  for (int i = 0; i < kSpinsPerClockReading; ++i) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
  return false;
}

}  // namespace

void Signal::Await(absl::FunctionRef<bool()> condition) {
  if (SpinFor(condition)) return;
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < kSpinTime) {
    if (SpinFor(condition)) return;
  }
  while (Clock::now() - start < kYieldTime) {
    sched_yield();
    if (condition()) return;
  }
  while (!condition()) {
    const uint32_t seen = wakeups_.load();
    has_sleepers_.store(true);
    if (!condition()) syscall(SYS_futex, &wakeups_, FUTEX_WAIT_PRIVATE, seen, nullptr);
  }
}

void Signal::WakeAll() {
  ++wakeups_;
  syscall(SYS_futex, &wakeups_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace argand::cpu
