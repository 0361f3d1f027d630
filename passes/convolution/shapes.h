// Views that the rewrites of windows and convolutions share.
#pragma once

#include "ir/builder.h"

namespace argand::passes {

// Reshapes `count` neighbouring axes, from `axis` on, into `sizes`.
inline ir::Val Regroup(ir::Val x, int64_t axis, int64_t count, ir::Dims sizes) {
  Shape shape = x.shape().take_front(axis).vec();
  llvm::append_range(shape, sizes);
  llvm::append_range(shape, x.shape().drop_front(axis + count));
  return Reshape(x, shape);
}

inline ir::Val MergeAxes(ir::Val x, int64_t axis, int64_t count) {
  return Regroup(x, axis, count, ElementCount(x.shape().slice(axis, count)));
}

// Divides one axis into `parts` runs.
inline ir::Val SplitAxis(ir::Val x, int64_t axis, int64_t parts) {
  return Regroup(x, axis, 1, {parts, x.shape()[axis] / parts});
}

inline ir::Val MoveAxis(ir::Val x, int64_t from, int64_t to) {
  auto order = llvm::to_vector(llvm::seq(x.rank()));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

// `size` elements of an axis from `start`, with zeros where they lie outside x.
inline ir::Val Frame(ir::Val x, int64_t axis, int64_t start, int64_t size) {
  const int64_t before = std::max<int64_t>(-start, 0);
  const int64_t after = std::max<int64_t>(start + size - x.shape()[axis], 0);
  return Narrow(Pad(x, axis, before, after), axis, start + before, size);
}

// Element i of part p becomes element i * parts.size() + p of the axis.
inline ir::Val Interleave(llvm::ArrayRef<ir::Val> parts, int64_t axis) {
  if (parts.size() == 1) return parts.front();
  const auto columns =
      llvm::map_to_vector(parts, [&](ir::Val part) { return Regroup(part, axis + 1, 0, 1); });
  return MergeAxes(Concat(columns, axis + 1), axis, 2);
}

}  // namespace argand::passes
