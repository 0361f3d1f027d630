// Elements of one axis, at positions that are known when compiling.
#pragma once

#include "passes/rewriting.h"

namespace argand::passes {

// A slice if they are evenly spaced, and else a gather. `positions` is not empty.
inline Val Take(Val x, int64_t axis, Dims positions) {
  const int64_t length = std::ssize(positions);
  const int64_t stride = length > 1 ? positions[1] - positions[0] : 1;
  const bool is_even =
      stride != 0 && llvm::all_of(llvm::enumerate(positions), [&](auto at) {
        return at.value() == positions[0] + static_cast<int64_t>(at.index()) * stride;
      });
  if (is_even) return Narrow(x, axis, positions[0], length, stride);
  Array indices(DType::kI64, ir::WithSize(Shape(x.rank(), 1), axis, length));
  std::ranges::copy(positions, indices.values<int64_t>().begin());
  return Gather(x, x.builder().Constant(indices), axis);
}

}  // namespace argand::passes
