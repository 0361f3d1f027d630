// The only way that running work reaches global memory, so that every access is checked.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/gpusim/core/footprint.h"
#include "tests/gpusim/core/memory.h"

namespace argand::gpusim {

// Serves one copy, library call or kernel. A kernel's blocks run one after another, as do a block's
// warps between two barriers. Each such turn takes the next even tag, so comparing a byte's tag
// with the first tags of the kernel, the block and the phase tells whether hardware could have run
// the two accesses at once. An odd tag marks an atomic.
class Accessor {
 public:
  // `last_tag` outlives the work, so that tags only grow.
  Accessor(Memory& memory, Tag& last_tag, int device);

  void BeginBlock() { turn_.block = turn_.phase = last_tag_ + 2; }
  void PassBarrier() { turn_.phase = last_tag_ + 2; }
  void BeginWarp();

  // Checks and records an access, and returns where the host keeps the bytes.
  std::byte* Touch(Use use, uint64_t address, uint64_t size);
  // A write that leaves the bytes undefined.
  std::byte* Clobber(uint64_t address, uint64_t size);

  Footprint TakeFootprint();

 private:
  struct Turn {
    bool InOtherBlock(Tag tag) const { return tag - work < block - work; }
    bool Concurrent(Tag tag) const { return InOtherBlock(tag) | (tag - phase < self - phase); }

    Tag work;
    Tag block;
    Tag phase;
    Tag self;
  };

  template <Use kUse>
  void Record(uint64_t offset, uint64_t size);
  [[noreturn]] void Report(Use use, uint64_t offset, uint64_t size) const;

  Memory& memory_;
  Tag& last_tag_;
  int device_;
  Turn turn_;
  Allocation* current_ = nullptr;
  Footprint footprint_;
};

}  // namespace argand::gpusim
