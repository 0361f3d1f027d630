#include "runtime/cpu/thread_pool.h"

#include <pthread.h>

#include <system_error>

#include "absl/strings/str_cat.h"

#include "support/interrupts.h"

namespace argand::cpu {

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Start(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  // Interrupts are for the threads of the application, which may be holding them back.
  const InterruptsHeld held;
  try {
    for (int thread = 1; thread < threads; ++thread) {
      pool->workers_[thread - 1].thread = std::thread(&ThreadPool::Serve, pool.get(), thread);
    }
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start ", threads, " threads: ", error.what()));
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  if (IsForked()) {
    // The handles name threads of the parent, so they can be neither joined nor detached.
    for (Worker& worker : workers_) std::construct_at(&worker.thread);
    return;
  }
  stopping_.store(true);
  invited_.Notify();
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.join();
  }
}

void ThreadPool::Run(Job& job) {
  if (job_.load() != &job) job_.store(&job);
  ++invitations_;
  invited_.Notify();
  job.Work(0);
}

void ThreadPool::Forget(Job& job) {
  Job* expected = &job;
  job_.compare_exchange_strong(expected, nullptr);
  if (IsForked()) return;
  for (const Worker& worker : workers_) {
    while (worker.inside.load() == &job) std::this_thread::yield();
  }
}

void ThreadPool::Serve(int thread) {
  pthread_setname_np(pthread_self(), "argand");
  const IeeeArithmetic arithmetic;
  std::atomic<Job*>& inside = workers_[thread - 1].inside;
  for (uint64_t answered = 0;;) {
    invited_.Await([&] { return invitations_.load() != answered || stopping_.load(); });
    if (stopping_.load()) return;
    answered = invitations_.load();
    // A hazard pointer: either Forget sees `inside`, or the second load sees that it was called.
    Job* const job = job_.load();
    inside.store(job);
    if (job != nullptr && job_.load() == job) job->Work(thread);
    inside.store(nullptr, std::memory_order_release);
  }
}

}  // namespace argand::cpu
