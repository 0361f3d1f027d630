// Scratch memory for work that takes turns and cannot follow a new address, as a library's plan
// cannot. Not part of the public interface.
#pragma once

#include <functional>
#include <map>

#include "runtime/backend.h"

namespace argand {

class Workspaces {
 public:
  using Allocator = std::function<absl::StatusOr<Memory>(int64_t bytes)>;

  explicit Workspaces(Allocator allocate) : allocate_(std::move(allocate)) {}

  // The smallest block in use that is large enough, or else a new one. Needs the backend's lock.
  absl::StatusOr<Memory> Get(int64_t bytes) {
    std::erase_if(blocks_, [](const auto& entry) { return entry.second.expired(); });
    for (auto found = blocks_.lower_bound(bytes); found != blocks_.end(); ++found) {
      if (Memory block = found->second.lock()) return block;
    }
    ARGAND_ASSIGN_OR_RETURN(const Memory block, allocate_(bytes));
    // A weak pointer to the block itself would keep its deleter alive, and all that this holds.
    Memory shared(std::make_shared<Memory>(block), block.get());
    blocks_[bytes] = shared;
    return shared;
  }

 private:
  Allocator allocate_;
  std::map<int64_t, std::weak_ptr<void>> blocks_;
};

}  // namespace argand
