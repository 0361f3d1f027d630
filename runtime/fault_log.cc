#include "runtime/fault_log.h"

#include <utility>

#include "support/faults.h"
#include "support/status.h"

namespace argand {
namespace {

// The host waits once it is this many snapshots ahead of the GPU.
constexpr int64_t kMostSnapshots = 256;

std::span<std::byte> BytesOf(FaultFlag& flag) {
  return std::as_writable_bytes(std::span(&flag, 1));
}

absl::Status Clear(Backend& backend, const Memory& flag) {
  FaultFlag clear;
  return backend.Write(flag.get(), BytesOf(clear));
}

}  // namespace

absl::Status FaultLog::Prepare(const Sites& sites) {
  if (flag_ == nullptr) {
    ARGAND_ASSIGN_OR_RETURN(Memory flag, backend_->Allocate(sizeof(FaultFlag)));
    ARGAND_RETURN_IF_ERROR(Clear(*backend_, flag));
    flag_ = std::move(flag);
  }
  if (sites->empty() || downloader_ != nullptr) return absl::OkStatus();
  ARGAND_ASSIGN_OR_RETURN(downloader_, backend_->NewDownloader(sizeof(FaultFlag), kMostSnapshots));
  return absl::OkStatus();
}

absl::Status FaultLog::BeforeReplay(const Sites& sites) {
  ++replays_;
  if (sites->empty()) return absl::OkStatus();
  if (latest_ && latest_->sites != sites) ARGAND_RETURN_IF_ERROR(StartSnapshot());
  latest_ = {sites, latest_ ? latest_->first : replays_, replays_};
  return absl::OkStatus();
}

// Ranks must clear their flags after the same replay, or each would go on setting the others'
// again. They take the first poll after a replay that follows the faulty one. With that replay
// queued, waiting for the snapshots before it leaves the GPU no gap.
absl::Status FaultLog::Poll() {
  ARGAND_RETURN_IF_ERROR(StartSnapshot());
  for (bool arrived = true; arrived && !snapshots_.empty();) {
    ARGAND_ASSIGN_OR_RETURN(arrived,
                            FinishSnapshot(spans_ranks_ && snapshots_.front().last < replays_));
  }
  if (fault_ && spans_ranks_ && fault_->suspects.last == replays_) return Describe(*fault_);
  return ReportAndClear();
}

absl::Status FaultLog::Settle() {
  ARGAND_RETURN_IF_ERROR(FinishAllSnapshots());
  if (latest_) {
    FaultFlag flag;
    ARGAND_RETURN_IF_ERROR(backend_->Read(BytesOf(flag), flag_.get()));
    Note(flag, *std::move(latest_));
    latest_.reset();
  }
  return ReportAndClear();
}

absl::Status FaultLog::StartSnapshot() {
  if (!latest_) return absl::OkStatus();
  if (downloader_ == nullptr) return Settle();
  if (std::ssize(snapshots_) == kMostSnapshots) {
    ARGAND_RETURN_IF_ERROR(FinishSnapshot(/*wait=*/true).status());
  }
  ARGAND_RETURN_IF_ERROR(downloader_->Start(flag_.get()));
  snapshots_.push_back(*std::move(latest_));
  latest_.reset();
  return absl::OkStatus();
}

absl::StatusOr<bool> FaultLog::FinishSnapshot(bool wait) {
  FaultFlag flag;
  ARGAND_ASSIGN_OR_RETURN(const bool arrived, downloader_->Finish(BytesOf(flag), wait));
  if (!arrived) return false;
  Note(flag, std::move(snapshots_.front()));
  snapshots_.pop_front();
  return true;
}

absl::Status FaultLog::FinishAllSnapshots() {
  while (!snapshots_.empty()) ARGAND_RETURN_IF_ERROR(FinishSnapshot(/*wait=*/true).status());
  return absl::OkStatus();
}

// Later snapshots show the same fault.
void FaultLog::Note(const FaultFlag& flag, Suspects suspects) {
  if (flag.site_plus_one == 0 || (spans_ranks_ && flag.site_plus_one == kNoQuorum)) return;
  if (!fault_) fault_ = {flag, std::move(suspects)};
}

absl::Status FaultLog::Describe(const Fault& fault) const {
  const auto& [flag, suspects] = fault;
  if (flag.site_plus_one < 1 || flag.site_plus_one > std::ssize(*suspects.sites)) {
    return absl::InternalError(
        absl::StrCat("a kernel set the fault flag to ", flag.site_plus_one, ", which is no site"));
  }
  const schema::FaultSiteT& site = *(*suspects.sites)[flag.site_plus_one - 1];
  // Ranks share the site, and keep the value to themselves.
  const bool is_foreign = flag.value == 0 && site.bound > 0;
  const auto value = is_foreign ? std::nullopt : std::optional(flag.value);
  std::string message = absl::StrCat(site.location, site.location.empty() ? "" : ": ",
                                     DescribeFault(site.what, value, site.bound));
  if (const int64_t later = replays_ - suspects.last;
      later > 0 && suspects.first == suspects.last) {
    absl::StrAppend(&message, "; neither that step nor the ", later,
                    " queued behind it changed any state");
  }
  return absl::OutOfRangeError(message);
}

absl::Status FaultLog::ReportAndClear() {
  if (!fault_) return absl::OkStatus();
  absl::Status report = Describe(*fault_);
  ARGAND_RETURN_IF_ERROR(FinishAllSnapshots());
  ARGAND_RETURN_IF_ERROR(Clear(*backend_, flag_));
  latest_.reset();
  fault_.reset();
  return report;
}

}  // namespace argand
