// A block's shared variables, checked for uninitialised reads and for races between threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/gpusim/core/footprint.h"
#include "tests/gpusim/ptx/program.h"

namespace argand::gpusim {

// Tags work as in Accessor, but each thread has its own: a warp is not assumed to be in lockstep.
class SharedMemory {
 public:
  SharedMemory(const Program& program, const Function& kernel, uint64_t dynamic_bytes);

  void BeginBlock() { block_ = phase_ = turn_ + kTagsPerTurn; }
  void PassBarrier() { phase_ = turn_ + kTagsPerTurn; }
  void BeginWarp() { warp_ = turn_ += kTagsPerTurn; }
  void PassWarpBarrier() { turn_ += kTagsPerTurn; }

  std::byte* Touch(Use use, int lane, uint64_t address, uint64_t size);

 private:
  static constexpr uint64_t kTagsPerTurn = 64;

  // An odd writer was atomic. An odd reader stands for several lanes.
  struct Tags {
    uint64_t writer = 0;
    uint64_t reader = 0;
  };
  struct Storage {
    std::vector<std::byte> data;
    std::vector<Tags> tags;
  };

  bool Concurrent(uint64_t tag, uint64_t self) const {
    return (tag >= phase_ && tag < warp_) || (tag >= turn_ && tag != self);
  }

  const Program& program_;
  std::vector<Storage> slots_;
  uint64_t block_ = 0;
  uint64_t phase_ = 0;
  uint64_t warp_ = 0;
  uint64_t turn_ = 0;
};

}  // namespace argand::gpusim
