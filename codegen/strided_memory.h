// Vectors whose lanes lie a few elements apart, moved by whole-vector accesses and shuffles, which
// cost a CPU much less than its gathers and scatters do.
#pragma once

#include <optional>

#include "codegen/val.h"

namespace argand::codegen {

// Lane i is the `parts` neighbouring values that start `i * stride * parts` past a pointer.
struct Strided {
  static bool Suits(std::optional<int64_t> stride, int64_t lanes) {
    return stride && std::abs(*stride) <= std::min<int64_t>(4, lanes);
  }

  int64_t lanes, stride, parts;
};

// A mask has a lane for each lane, not for each part.
Val LoadStrided(Val pointer, mlir::Type element, const Strided& layout, std::optional<Val> mask);
void StoreStrided(Val pointer, Val value, const Strided& layout, std::optional<Val> mask);

}  // namespace argand::codegen
