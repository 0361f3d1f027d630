// One arena for several steps of a device. They take turns, and no temporary outlives its replay.
// Not part of the public interface.
#pragma once

#include <set>

#include "runtime/backend.h"

namespace argand {

class SharedArena {
 public:
  struct Block {
    Memory memory;
    // Differs for each allocation, even at the same address.
    uint64_t generation = 0;
  };

  // A step's need for so many bytes. The arena shrinks again when the large claims have gone.
  class Claim {
   public:
    Claim(std::shared_ptr<SharedArena> arena, int64_t bytes);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    // Needs the backend's lock. Keep the block only until its use is queued: an arena that grows
    // should not need room for both sizes.
    absl::StatusOr<Block> Get(Backend& backend) const;

   private:
    std::shared_ptr<SharedArena> arena_;
    int64_t bytes_;
  };

 private:
  ForkSafeMutex mutex_{ForkSafeMutex::AtFork::kWait};
  std::multiset<int64_t> claims_;
  Block block_;
  int64_t bytes_ = 0;
};

}  // namespace argand
