// Time limits on waits for other ranks. Not part of the public interface.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "runtime/group.h"

namespace argand {

// The length of one wait, which its owner looks at many times a second. A longer gap counts as one
// second, so that a job that was suspended as a whole does not time out as it resumes.
class Patience {
 public:
  Group::Seconds Waited();
  // Fails once the group's timeout has passed. `deed` completes "waiting for the other ranks to".
  absl::Status Check(const Group& group, const char* deed);

 private:
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  Group::Seconds waited_{0};
};

absl::Status TimeoutError(Group::Seconds timeout, const char* deed, const std::string& setting);

// Calls `look` ten times a second, until the result is destroyed.
[[nodiscard]] std::jthread StartWatchdog(std::function<void()> look);

}  // namespace argand
