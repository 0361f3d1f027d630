// Threads that stay alive between replays and help the caller with one job at a time.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/cpu/signal.h"

namespace argand::cpu {

class Job {
 public:
  // Returns when the job is done. The caller of ThreadPool::Run is thread 0 and must be able to do
  // it all alone: the others may come late, twice, after the end or not at all.
  virtual void Work(int thread) = 0;

 protected:
  ~Job() = default;
};

class ThreadPool {
 public:
  // `threads` counts the caller of Run.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Start(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Invites the workers and works too. It does not wait for them to come or to leave, so one that
  // the system has set aside costs nothing. Calls must take turns.
  void Run(Job& job);

  // Waits until no worker is inside `job`, which may then be destroyed.
  void Forget(Job& job);

 private:
  struct alignas(kCacheLine) Worker {
    std::atomic<Job*> inside = nullptr;
    std::thread thread;
  };

  explicit ThreadPool(int threads) : workers_(threads - 1) {}
  void Serve(int thread);
  // A child of fork has no workers. Its jobs still run, on the caller alone.
  bool IsForked() const { return getpid() != process_; }

  pid_t process_ = getpid();
  std::vector<Worker> workers_;
  alignas(kCacheLine) std::atomic<uint64_t> invitations_ = 0;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<bool> stopping_ = false;
  Signal invited_;
};

// Sets IEEE arithmetic on this thread for a while: to nearest, with subnormals. Other libraries
// switch threads to flush-to-zero, and a result must not depend on which thread ran its task.
class IeeeArithmetic {
 public:
  IeeeArithmetic() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  IeeeArithmetic(const IeeeArithmetic&) = delete;
  IeeeArithmetic& operator=(const IeeeArithmetic&) = delete;
  ~IeeeArithmetic() { fesetmode(&saved_); }

 private:
  femode_t saved_{};
};

}  // namespace argand::cpu
