#include "runtime/cuda/downloader.h"

#include <algorithm>

#include "support/status.h"

namespace argand::cuda {
namespace {

class RingDownloader final : public Downloader {
 public:
  RingDownloader(std::shared_ptr<Context> context, int64_t bytes)
      : context_(std::move(context)), driver_(context_->driver()), bytes_(bytes) {}

  absl::Status Open(int64_t slots) {
    const Context::Scope scope(*context_);
    ARGAND_ASSIGN_OR_RETURN(pinned_, context_->AllocatePinned(slots * bytes_));
    arrivals_.resize(slots);
    for (Owned<CUevent>& arrival : arrivals_) {
      ARGAND_ASSIGN_OR_RETURN(arrival, context_->NewEvent());
    }
    return absl::OkStatus();
  }

  absl::Status Start(const void* source) override {
    const Context::Scope scope(*context_);
    ARGAND_RETURN_IF_ERROR(ARGAND_CUDA_CALL(driver_, MemcpyDtoHAsync, PlaceOf(started_),
                                            AddressOf(source), bytes_, context_->queue()));
    ARGAND_RETURN_IF_ERROR(
        ARGAND_CUDA_CALL(driver_, EventRecord, ArrivalOf(started_), context_->queue()));
    ++started_;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Finish(std::span<std::byte> destination, bool wait) override {
    const Context::Scope scope(*context_);
    if (wait) {
      ARGAND_RETURN_IF_ERROR(context_->Synchronize(ArrivalOf(finished_)));
    } else {
      const CUresult result = driver_.EventQuery(ArrivalOf(finished_));
      if (result == CUDA_ERROR_NOT_READY) return false;
      ARGAND_RETURN_IF_ERROR(driver_.Check(result, "cuEventQuery"));
    }
    std::copy_n(PlaceOf(finished_++), bytes_, destination.begin());
    return true;
  }

 private:
  std::byte* PlaceOf(size_t copy) const {
    return static_cast<std::byte*>(pinned_.get()) + copy % arrivals_.size() * bytes_;
  }
  CUevent ArrivalOf(size_t copy) const { return arrivals_[copy % arrivals_.size()].get(); }

  std::shared_ptr<Context> context_;
  const Driver& driver_;
  const int64_t bytes_;
  Memory pinned_;
  std::vector<Owned<CUevent>> arrivals_;
  size_t started_ = 0, finished_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Downloader>> CreateDownloader(std::shared_ptr<Context> context,
                                                             int64_t bytes, int64_t slots) {
  auto downloader = std::make_unique<RingDownloader>(std::move(context), bytes);
  ARGAND_RETURN_IF_ERROR(downloader->Open(slots));
  return downloader;
}

}  // namespace argand::cuda
