#include "runtime/cuda/uploader.h"

#include <algorithm>

#include "support/status.h"

namespace argand::cuda {
namespace {

constexpr size_t kBlockBytes = 2 << 20;
constexpr size_t kCopyAlignment = 256;
constexpr size_t kLargeCopyBytes = 32 << 10;

}  // namespace

absl::StatusOr<Uploader> Uploader::Create(const std::shared_ptr<Context>& context) {
  Uploader uploader(context);
  Context& owner = *context;
  const Context::Scope scope(owner);
  ARGAND_ASSIGN_OR_RETURN(uploader.transfers_, owner.NewStream());
  ARGAND_ASSIGN_OR_RETURN(uploader.landed_, owner.NewEvent());
  for (Block& block : uploader.blocks_) {
    ARGAND_ASSIGN_OR_RETURN(block.twin, owner.Allocate(kBlockBytes));
    ARGAND_ASSIGN_OR_RETURN(block.pinned, owner.AllocatePinned(kBlockBytes));
    ARGAND_ASSIGN_OR_RETURN(block.drained, owner.NewEvent());
  }
  return uploader;
}

absl::Status Uploader::Upload(void* destination, std::span<const std::byte> source) {
  const Context::Scope scope(*context_);
  for (size_t done = 0; done < source.size();) {
    if (blocks_[current_].used == kBlockBytes) ARGAND_RETURN_IF_ERROR(Advance());
    Block& block = blocks_[current_];
    const size_t count = std::min(source.size() - done, kBlockBytes - block.used);
    std::byte* const staged = static_cast<std::byte*>(block.pinned.get()) + block.used;
    std::ranges::copy(source.subspan(done, count), staged);
    ARGAND_RETURN_IF_ERROR(Copy(AddressOf(destination) + done, block, count));
    block.used += (count + kCopyAlignment - 1) / kCopyAlignment * kCopyAlignment;
    done += count;
  }
  return absl::OkStatus();
}

absl::Status Uploader::Copy(CUdeviceptr destination, const Block& block, size_t bytes) {
  const Driver& driver = context_->driver();
  const std::byte* staged = static_cast<std::byte*>(block.pinned.get()) + block.used;
  if (bytes < kLargeCopyBytes) {
    return ARGAND_CUDA_CALL(driver, MemcpyHtoDAsync, destination, staged, bytes, context_->queue());
  }
  const CUdeviceptr twin = AddressOf(block.twin.get()) + block.used;
  ARGAND_RETURN_IF_ERROR(
      ARGAND_CUDA_CALL(driver, MemcpyHtoDAsync, twin, staged, bytes, transfers_.get()));
  ARGAND_RETURN_IF_ERROR(ARGAND_CUDA_CALL(driver, EventRecord, landed_.get(), transfers_.get()));
  ARGAND_RETURN_IF_ERROR(
      ARGAND_CUDA_CALL(driver, StreamWaitEvent, context_->queue(), landed_.get(), 0));
  return ARGAND_CUDA_CALL(driver, MemcpyDtoDAsync, destination, twin, bytes, context_->queue());
}

absl::Status Uploader::Advance() {
  const Driver& driver = context_->driver();
  ARGAND_RETURN_IF_ERROR(
      ARGAND_CUDA_CALL(driver, EventRecord, blocks_[current_].drained.get(), context_->queue()));
  current_ = (current_ + 1) % blocks_.size();
  Block& next = blocks_[current_];
  if (next.used > 0) ARGAND_RETURN_IF_ERROR(context_->Synchronize(next.drained.get()));
  next.used = 0;
  return absl::OkStatus();
}

}  // namespace argand::cuda
