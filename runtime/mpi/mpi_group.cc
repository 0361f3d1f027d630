#include "runtime/mpi/mpi_group.h"

#include <algorithm>

#include "runtime/patience.h"
#include "support/status.h"

namespace argand::mpi {
namespace {

constexpr int kFarewellTag = 0;
constexpr size_t kPieceBytes = 32 << 20;
// MPI makes progress only while it is asked, so a wait spins at first.
constexpr std::chrono::seconds kSpinTime{1};
constexpr std::chrono::microseconds kNap{100};
// After a failure: for a farewell to go out, and for rank 0 to save the state.
constexpr Group::Seconds kSendingTime{1}, kSavingTime{300};

}  // namespace

absl::Status MpiGroup::Run(Collective collective, DType dtype, std::span<std::byte> elements) {
  const std::lock_guard lock(mutex_);
  for (size_t first = 0; first < elements.size() && failure_.ok(); first += kPieceBytes) {
    failure_ = RunPiece(collective, dtype,
                        elements.subspan(first, std::min(kPieceBytes, elements.size() - first)));
  }
  return failure_;
}

void MpiGroup::NoteLaunch() {
  const std::lock_guard lock(mutex_);
  ++calls_;
}

absl::Status MpiGroup::CheckOthers() {
  const std::lock_guard lock(mutex_);
  if (failure_.ok()) failure_ = CheckFarewells();
  return failure_;
}

void MpiGroup::NoteFailure(const absl::Status& failure) {
  const std::lock_guard lock(mutex_);
  failure_.Update(failure);
}

absl::StatusOr<bool> MpiGroup::Leave(bool has_succeeded) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  has_succeeded &= failure_.ok();
  // After a failure, a call that was counted may never finish.
  own_ = {failure_.ok() ? calls_ : 0, rank(), int{has_succeeded}};
  gone_[rank()] = has_succeeded;
  SendFarewells();
  for (Patience patience; ReceiveFarewell().ok(); std::this_thread::sleep_for(kNap)) {
    if (!has_succeeded) {
      if (gone_.contains(0) || patience.Waited() >= std::min(timeout(), kSavingTime)) break;
    } else if (std::ssize(gone_) == size()) {
      for (const auto& [other, is_well] : gone_) {
        if (!is_well) return absl::AbortedError(absl::StrCat("rank ", other, " has failed"));
      }
      return true;
    } else {
      ARGAND_RETURN_IF_ERROR(patience.Check(*this, "exit"));
    }
  }
  return false;
}

// A send to a rank that has stopped may never finish.
void MpiGroup::SendFarewells() {
  std::vector<Handle> sends;
  for (int other = 0; other < size(); ++other) {
    Handle send = 0;
    if (other == rank()) continue;
    if (mpi_.Isend(&own_, sizeof own_, mpi_.u8, other, kFarewellTag, communicator_, &send) == 0)
      sends.push_back(send);
  }
  for (Patience patience; !sends.empty() && patience.Waited() < kSendingTime;) {
    std::erase_if(sends, [&](Handle send) {
      int done = 0;
      return mpi_.Test(&send, &done, mpi_.no_status) != 0 || done != 0;
    });
  }
}

absl::Status MpiGroup::RunPiece(Collective collective, DType dtype, std::span<std::byte> elements) {
  ++calls_;
  piece_.assign(elements.begin(), elements.end());
  const int count = elements.size() / ByteSize(dtype);
  Handle request = 0;
  const Handle type = mpi_.TypeOf(dtype);
  ARGAND_RETURN_IF_ERROR(
      mpi_.Check(collective == Collective::kFromFirstRank
                     ? mpi_.Ibcast(piece_.data(), count, type, /*root=*/0, communicator_, &request)
                     : mpi_.Iallreduce(mpi_.in_place, piece_.data(), count, type,
                                       collective == Collective::kSum ? mpi_.sum : mpi_.maximum,
                                       communicator_, &request)));
  for (Patience patience;;) {
    int done = 0;
    ARGAND_RETURN_IF_ERROR(mpi_.Check(mpi_.Test(&request, &done, mpi_.no_status)));
    if (done != 0) break;
    ARGAND_RETURN_IF_ERROR(CheckFarewells());
    ARGAND_RETURN_IF_ERROR(patience.Check(*this, "take part in a collective"));
    if (patience.Waited() > kSpinTime) std::this_thread::sleep_for(kNap);
  }
  std::ranges::copy(piece_, elements.begin());
  return absl::OkStatus();
}

absl::Status MpiGroup::ReceiveFarewell() {
  int arrived = 0;
  ARGAND_RETURN_IF_ERROR(mpi_.Check(
      mpi_.Iprobe(mpi_.any_source, kFarewellTag, communicator_, &arrived, mpi_.no_status)));
  if (arrived == 0) return absl::OkStatus();
  Farewell farewell;
  ARGAND_RETURN_IF_ERROR(mpi_.Check(mpi_.Recv(&farewell, sizeof farewell, mpi_.u8, mpi_.any_source,
                                              kFarewellTag, communicator_, mpi_.no_status)));
  if (farewell.calls < earliest_.calls) earliest_ = farewell;
  gone_[farewell.rank] = farewell.has_succeeded != 0;
  return absl::OkStatus();
}

absl::Status MpiGroup::CheckFarewells() {
  ARGAND_RETURN_IF_ERROR(ReceiveFarewell());
  if (earliest_.calls >= calls_) return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat("rank ", earliest_.rank, " has ended, while rank ", rank(), " has more to do"));
}

}  // namespace argand::mpi
