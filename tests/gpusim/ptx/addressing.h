// From a warp's addresses to checked host pointers, in any state space.
#pragma once

#include <array>
#include <cstddef>

#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {

class Addressing {
 public:
  using Pointers = std::array<std::byte*, kWarpSize>;

  // Takes the statement's state space. Each lane will touch `size` bytes.
  Addressing(Statement& statement, size_t position, Use use, uint64_t size);

  // Only the active lanes' pointers are set.
  Pointers Locate(Warp& warp) const;

 private:
  void LocateGlobal(Warp& warp, LaneMask lanes, const Lanes& addresses, Pointers& pointers) const;
  void LocatePrivate(Warp& warp, LaneMask lanes, const Lanes& addresses, Pointers& pointers) const;

  Register base_;
  Bits base_mask_;
  uint64_t offset_;
  std::optional<uint64_t> window_;  // Absent for a generic address.
  Use use_;
  uint64_t size_;
};

}  // namespace argand::gpusim
