// Ranks as threads of one process, for tests that need no launcher.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"

#include "runtime/group.h"

namespace argand {

class ThreadGroup final : public Group {
 public:
  // Runs `body` for each rank on a thread of its own, and waits for all. A rank ends when its body
  // returns, and those that still need it then get an error.
  static void RunRanks(int size, const std::function<void(const std::shared_ptr<Group>&)>& body) {
    const auto meeting = std::make_shared<Meeting>();
    meeting->offers.resize(size);
    std::vector<std::jthread> threads(size);
    for (int rank = 0; rank < size; ++rank) {
      threads[rank] = std::jthread([=, &body] {
        const std::shared_ptr<ThreadGroup> group(new ThreadGroup(meeting, rank, size));
        body(group);
        group->Leave();
      });
    }
  }

  absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) override {
    std::unique_lock lock(meeting_->mutex);
    ++calls_;
    if (const absl::Status others = CheckEnded(); !others.ok()) return others;
    const int64_t round = meeting_->rounds;
    meeting_->offers[rank()] = {collective, dtype, elements};
    if (++meeting_->arrived == size()) meeting_->Settle();
    meeting_->changed.wait(lock, [&] { return meeting_->rounds > round || !CheckEnded().ok(); });
    return meeting_->rounds > round ? meeting_->outcome : CheckEnded();
  }

  void NoteLaunch() override {
    const std::lock_guard lock(meeting_->mutex);
    ++calls_;
  }

  absl::Status CheckOthers() override {
    const std::lock_guard lock(meeting_->mutex);
    return CheckEnded();
  }

 private:
  struct Offer {
    Collective collective = Collective::kSum;
    DType dtype = DType::kU8;
    std::span<std::byte> elements;
  };

  struct Meeting {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<Offer> offers;
    int arrived = 0;
    int64_t rounds = 0;
    absl::Status outcome;
    // Of the ranks that have ended, the one with the fewest calls: those, and its number.
    std::pair<int64_t, int> earliest = {INT64_MAX, 0};

    void Settle() {
      const Offer& first = offers.front();
      const bool agree = std::ranges::all_of(offers, [&](const Offer& offer) {
        return offer.collective == first.collective && offer.dtype == first.dtype &&
               offer.elements.size() == first.elements.size();
      });
      outcome = agree ? absl::OkStatus() : absl::InternalError("the ranks' collectives differ");
      if (agree) {
        const auto others = std::span(offers).subspan(1);
        for (const Offer& other : others) Combine(first, other);
        for (const Offer& other : others) std::ranges::copy(first.elements, other.elements.begin());
      }
      arrived = 0;
      ++rounds;
      changed.notify_all();
    }
  };

  ThreadGroup(std::shared_ptr<Meeting> meeting, int rank, int size)
      : Group(rank, size, /*local_rank=*/rank), meeting_(std::move(meeting)) {}

  template <typename T>
  static void CombineAs(const Offer& total, const Offer& other) {
    for (size_t at = 0; at < total.elements.size(); at += sizeof(T)) {
      T a, b;
      std::memcpy(&a, &total.elements[at], sizeof(T));
      std::memcpy(&b, &other.elements[at], sizeof(T));
      a = total.collective == Collective::kSum ? static_cast<T>(a + b) : std::max(a, b);
      std::memcpy(&total.elements[at], &a, sizeof(T));
    }
  }

  static void Combine(const Offer& total, const Offer& other) {
    if (total.collective == Collective::kFromFirstRank) return;
    if (total.dtype == DType::kF32) return CombineAs<float>(total, other);
    if (total.dtype == DType::kF64) return CombineAs<double>(total, other);
    if (total.dtype == DType::kI32) return CombineAs<int32_t>(total, other);
    if (total.dtype == DType::kI64) return CombineAs<int64_t>(total, other);
    CombineAs<uint8_t>(total, other);
  }

  // Needs the lock.
  absl::Status CheckEnded() const {
    const auto [calls, ended] = meeting_->earliest;
    if (calls >= calls_) return absl::OkStatus();
    return absl::AbortedError(
        absl::StrCat("rank ", ended, " has ended, while rank ", rank(), " has more to do"));
  }

  void Leave() {
    const std::lock_guard lock(meeting_->mutex);
    meeting_->earliest = std::min(meeting_->earliest, {calls_, rank()});
    meeting_->changed.notify_all();
  }

  std::shared_ptr<Meeting> meeting_;
  int64_t calls_ = 0;
};

}  // namespace argand
