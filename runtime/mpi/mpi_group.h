// An MPI communicator as a group.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "runtime/group.h"
#include "runtime/mpi/api.h"

namespace argand::mpi {

inline constexpr const char* kTimeoutVariable = "ARGAND_RANK_TIMEOUT";
inline constexpr const char* kTimeoutSetting = "ARGAND_RANK_TIMEOUT, in seconds";

// A rank that exits says farewell: it tells the others how many calls it has made, and they fail at
// once instead of waiting for a further one. One that stops or crashes is left to the timeout,
// unless the launcher ends the job first.
class MpiGroup final : public Group {
 public:
  MpiGroup(Api api, Handle communicator, int rank, int size, int local_rank)
      : Group(rank, size, local_rank), mpi_(std::move(api)), communicator_(communicator) {}

  std::string TimeoutSetting() const override { return kTimeoutSetting; }
  absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) override;
  void NoteLaunch() override;
  absl::Status CheckOthers() override;
  void NoteFailure(const absl::Status& failure) override;

  // Says farewell as the process exits, and gives whether all ranks go on to MPI_Finalize. A rank
  // that has succeeded waits for all others, and fails if one has, since the launcher may take the
  // job's status from whichever is gone first. It ends the job as soon as a rank that has failed is
  // gone, so such a rank gives rank 0 some time to save.
  absl::StatusOr<bool> Leave(bool has_succeeded);

 private:
  struct Farewell {
    int64_t calls = INT64_MAX, rank = 0, has_succeeded = 0;
  };

  absl::Status RunPiece(Collective collective, DType dtype, std::span<std::byte> elements);
  void SendFarewells();
  absl::Status ReceiveFarewell();
  absl::Status CheckFarewells();

  const Api mpi_;
  const Handle communicator_;
  std::mutex mutex_;
  int64_t calls_ = 0;
  // A collective cannot be cancelled, and a peer that wakes late still reads and writes its memory.
  // So it works on this copy, which is never used again after a failure.
  std::vector<std::byte> piece_;
  Farewell own_, earliest_;
  // The ranks that have said farewell, and whether they had succeeded.
  std::map<int64_t, bool> gone_;
  // It lasts, since the ranks are out of step from then on.
  absl::Status failure_;
};

}  // namespace argand::mpi
