#include "runtime/stop_signals.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "support/status.h"

namespace argand {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array kSignals = {SIGHUP, SIGINT, SIGTERM};
constexpr std::chrono::milliseconds kMeetingInterval(50);
// `timeout` and other wrappers signal both the process and its group, which is one request.
constexpr std::chrono::milliseconds kEchoTime(100);

std::atomic<int> noted = 0;
// Zero until the first signal.
std::atomic<Clock::rep> noted_at = 0;
std::atomic<bool> has_ranks = false;

std::mutex mutex;
int holders = 0;

void Replace(int signal, sighandler_t from, sighandler_t to) {
  struct sigaction action{};
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) return;
  action.sa_handler = to;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

void Note(int signal) {
  const Clock::rep now = Clock::now().time_since_epoch().count();
  Clock::rep first = 0;
  if (noted_at.compare_exchange_strong(first, now)) {
    noted = signal;
    return;
  }
  // A scheduler signals a rank and its launcher, which passes its own on a second later. A closed
  // terminal is reported by both the shell and the system.
  const bool is_echo = Clock::duration(now - first) < kEchoTime || signal == SIGHUP ||
                       (has_ranks && signal == SIGTERM);
  if (is_echo) return;
  Replace(signal, Note, SIG_DFL);
  kill(getpid(), signal);
}

}  // namespace

StopSignals::StopSignals(Group* group, bool enabled) : group_(group), enabled_(enabled) {
  if (!enabled_) return;
  const std::lock_guard lock(mutex);
  if (group != nullptr) has_ranks = true;
  if (holders++ > 0) return;
  for (const int signal : kSignals) Replace(signal, SIG_DFL, Note);
}

StopSignals::~StopSignals() {
  if (!enabled_) return;
  const std::lock_guard lock(mutex);
  if (--holders > 0) return;
  for (const int signal : kSignals) Replace(signal, Note, SIG_DFL);
  has_ranks = false;
  noted_at = 0;
  if (const int signal = noted.exchange(0); signal != 0 && !dismissed_) kill(getpid(), signal);
}

absl::Status StopSignals::Poll(const State& state) {
  if (!enabled_) return absl::OkStatus();
  if (group_ == nullptr) signal_ = noted;
  if (--until_meeting_ > 0) return absl::OkStatus();
  ARGAND_RETURN_IF_ERROR(state.Synchronize());
  const Clock::time_point now = Clock::now();
  const Clock::duration elapsed = now - std::exchange(last_meeting_, now);
  std::array<int64_t, 2> news = {noted, std::max<int64_t>(elapsed.count(), 1)};
  if (group_ != nullptr) {
    ARGAND_RETURN_IF_ERROR(
        group_->Run(Collective::kMaximum, DType::kI64, std::as_writable_bytes(std::span(news))));
  }
  const auto [signal, slowest] = news;
  signal_ = static_cast<int>(signal);
  period_ = std::clamp<int64_t>(period_ * Clock::duration(kMeetingInterval).count() / slowest, 1,
                                8 * period_);
  until_meeting_ = period_;
  return absl::OkStatus();
}

std::string SignalName(int signal) {
  return signal == SIGHUP ? "SIGHUP" : signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace argand
