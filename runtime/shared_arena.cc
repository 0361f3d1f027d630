#include "runtime/shared_arena.h"

#include <utility>

// Allocating and freeing may wait for a GPU or for a framework, so neither holds the mutex.
namespace argand {

SharedArena::Claim::Claim(std::shared_ptr<SharedArena> arena, int64_t bytes)
    : arena_(std::move(arena)), bytes_(bytes) {
  const auto lock = arena_->mutex_.Lock();
  arena_->claims_.insert(bytes_);
}

SharedArena::Claim::~Claim() {
  Memory unneeded;
  const auto lock = arena_->mutex_.Lock();
  std::multiset<int64_t>& claims = arena_->claims_;
  claims.erase(claims.find(bytes_));
  // Moving costs each of a GPU's steps a capture, which a small gain is not worth.
  if (claims.empty() || *claims.rbegin() < arena_->bytes_ / 2)
    unneeded = std::move(arena_->block_.memory);
}

absl::StatusOr<SharedArena::Block> SharedArena::Claim::Get(Backend& backend) const {
  auto lock = arena_->mutex_.Lock();
  Block& block = arena_->block_;
  if (block.memory != nullptr && arena_->bytes_ >= bytes_) return block;
  Memory too_small = std::move(block.memory);
  lock.unlock();
  too_small.reset();
  ARGAND_ASSIGN_OR_RETURN(Memory memory, backend.Allocate(bytes_));
  lock.lock();
  arena_->bytes_ = bytes_;
  return block = {std::move(memory), block.generation + 1};
}

}  // namespace argand
