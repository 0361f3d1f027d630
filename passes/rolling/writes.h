// Rewrites that come before rolling, so that no trip depends on a tensor or a list as a whole.
#pragma once

#include "passes/rolling/statements.h"

namespace argand::passes {

// The tensor that the concat's middle part is written into, or null.
mlir::Value Overwritten(ir::ConcatOp concat);

// Where that part begins.
inline int64_t StartOf(ir::ConcatOp write) {
  return ir::ShapeOf(write.getParts()[0])[write.getAxis()];
}

// The axis of `to` that a reshape makes of `from`'s, if it leaves that one whole.
std::optional<int64_t> AxisAfterReshape(Dims from, int64_t axis, Dims to);

// Where writes move along a later axis, as in `u[1:-1, t] = x`, lets them cut that one first.
void CutMovingAxisFirst(mlir::Block& block);

// Lets reads of a tensor that is filled slice by slice go to what was written, and makes the filled
// tensor one concat.
void ForwardWrites(mlir::Block& block);

// Where each trip joins the last few results of those before, lets it start from what they joined.
void CarryListWindows(mlir::Block& block);

}  // namespace argand::passes
