// Lets a long run finish its step and save when it is asked to end.
#pragma once

#include <chrono>

#include "runtime/group.h"
#include "runtime/state.h"

namespace argand {

// While any exists, SIGHUP, SIGINT and SIGTERM are only noted, and a second request ends the
// process at once. A signal that the program handles or ignores is left to it.
class StopSignals {
 public:
  // `group` is null unless ranks replay together. They then all have one, and make the same calls.
  // One that is not enabled does nothing.
  StopSignals(Group* group, bool enabled);
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  // The last one to go lets a noted signal end the process, unless it was dismissed.
  ~StopSignals();

  // Comes between replays over `state`, and sets `signal()` after the same one on every rank.
  // About 20 times a second it waits for the device, so that little is queued when a signal comes,
  // and asks the other ranks.
  absl::Status Poll(const State& state);

  // Why the run should stop, or 0.
  int signal() const { return signal_; }

  // For a caller that ends the process in its own way.
  void Dismiss() { dismissed_ = true; }

 private:
  Group* group_;
  bool enabled_;
  int signal_ = 0;
  bool dismissed_ = false;
  // Counted in replays, since ranks' clocks differ.
  int64_t period_ = 1, until_meeting_ = 1;
  std::chrono::steady_clock::time_point last_meeting_ = std::chrono::steady_clock::now();
};

// "SIGINT" and so on.
std::string SignalName(int signal);

}  // namespace argand
