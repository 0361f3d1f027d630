// Not part of the public interface.
#pragma once

#include <mutex>

namespace argand {

// A child of fork finds it unlocked, though the thread that held it does not exist there.
class ForkSafeMutex {
 public:
  enum class AtFork {
    // Fork waits for it, so that the child sees no work half done. It takes such mutexes in the
    // order of their construction, and their holders must need nothing of the forking thread.
    kWait,
    kGoAhead,
  };

  explicit ForkSafeMutex(AtFork at_fork);
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }

 private:
  struct Registry;

  const AtFork at_fork_;
  std::mutex mutex_;
};

}  // namespace argand
