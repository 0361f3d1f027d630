// What an instruction acts on.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/gpusim/core/accessor.h"
#include "tests/gpusim/probe.h"
#include "tests/gpusim/ptx/program.h"
#include "tests/gpusim/ptx/shared_memory.h"

namespace argand::gpusim {

inline constexpr int kWarpSize = 32;

using LaneMask = uint32_t;
using Lanes = std::array<Bits, kWarpSize>;

template <typename Visit>
[[gnu::always_inline]] inline void ForEachLane(LaneMask lanes, Visit visit) {
  if (lanes == ~LaneMask{0}) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
  }
}

struct Launch {
  const Function* kernel;
  Dim3 grid;
  Dim3 block;
  uint64_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
};

// The block that is running.
struct Block {
  const Program& program;
  const Launch& launch;
  Accessor& global;
  SharedMemory shared;
  Traffic traffic;
  Dim3 index;
};

struct Warp {
  Lanes& operator[](Register index) const { return registers[index]; }
  // The active lanes in which a predicate is true.
  LaneMask Where(Register predicate) const {
    LaneMask lanes = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) lanes |= (registers[predicate][lane] & 1) << lane;
    return lanes & active;
  }
  std::byte* PrivateBytes(int lane, const Variable& variable) {
    return private_storage.data() + lane * block.program.bytes_per_thread + variable.offset;
  }

  Block& block;
  Lanes* registers = nullptr;  // Of the function that is running.
  LaneMask active = 0;
  Lanes carry = {};
  std::vector<std::byte> private_storage;
};

}  // namespace argand::gpusim
