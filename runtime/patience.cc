#include "runtime/patience.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "absl/strings/str_cat.h"

namespace argand {

Group::Seconds Patience::Waited() {
  constexpr Group::Seconds kLongestGap{1};
  const auto now = std::chrono::steady_clock::now();
  waited_ += std::min<Group::Seconds>(now - last_look_, kLongestGap);
  last_look_ = now;
  return waited_;
}

absl::Status Patience::Check(const Group& group, const char* deed) {
  const Group::Seconds timeout = group.timeout();
  return Waited() < timeout ? absl::OkStatus()
                            : TimeoutError(timeout, deed, group.TimeoutSetting());
}

absl::Status TimeoutError(Group::Seconds timeout, const char* deed, const std::string& setting) {
  return absl::AbortedError(absl::StrCat(
      "timed out after ", timeout.count(), " s of waiting for the other ranks to ", deed,
      ": one has stopped or is far behind (to wait longer, raise ", setting, ")"));
}

std::jthread StartWatchdog(std::function<void()> look) {
  return std::jthread([look = std::move(look)](const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kPeriod{100};
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    while (!alarm.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) look();
  });
}

}  // namespace argand
