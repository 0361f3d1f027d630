// The fault flag that some steps share, and what the host knows of it. Not part of the public
// interface.
//
// A kernel that meets a bad index sets the flag. From then on none of those steps writes state,
// until the host has reported the fault and cleared the flag. So a GPU's host need not wait for a
// step before it queues the next.
//
// The flag names a site but not whose it is. So a copy of it, a snapshot, is queued whenever
// another step takes over, and whenever the host polls.
#pragma once

#include <deque>
#include <optional>

#include "runtime/artifact/artifact.h"
#include "runtime/artifact/verify.h"
#include "runtime/backend.h"

namespace argand {

// Every call needs the backend's lock.
class FaultLog {
 public:
  // An entry point's sites, which keep their artifact alive: a fault outlives its step.
  using Sites = std::shared_ptr<const std::vector<std::unique_ptr<schema::FaultSiteT>>>;

  // In the place of a site: a rank has gone. The backend reports that, and the flag stays set.
  static constexpr int64_t kNoQuorum = -1;

  // `spans_ranks` says that the steps' collectives spread the flag to all ranks.
  FaultLog(std::shared_ptr<Backend> backend, bool spans_ranks)
      : backend_(std::move(backend)), spans_ranks_(spans_ranks) {}

  // Allocates what the replays of a step with these sites need.
  absl::Status Prepare(const Sites& sites);
  const Memory& flag() const { return flag_; }

  absl::Status BeforeReplay(const Sites& sites);

  // As State::Poll.
  absl::Status Poll();
  // For a device that has finished its work. Reports any fault.
  absl::Status Settle();

 private:
  // Consecutive replays that could have set the flag, all of one step.
  struct Suspects {
    Sites sites;
    int64_t first, last;
  };
  struct Fault {
    FaultFlag flag;
    Suspects suspects;
  };

  absl::Status StartSnapshot();
  // Gives whether the oldest had arrived.
  absl::StatusOr<bool> FinishSnapshot(bool wait);
  absl::Status FinishAllSnapshots();
  void Note(const FaultFlag& flag, Suspects suspects);
  absl::Status Describe(const Fault& fault) const;
  absl::Status ReportAndClear();

  std::shared_ptr<Backend> backend_;
  const bool spans_ranks_;
  Memory flag_;
  std::unique_ptr<Downloader> downloader_;

  int64_t replays_ = 0;
  std::deque<Suspects> snapshots_;
  // Those since the last snapshot.
  std::optional<Suspects> latest_;
  std::optional<Fault> fault_;
};

}  // namespace argand
