// Turns a fusion into its body.
#pragma once

#include "codegen/body.h"

namespace argand::codegen {

// Whether the fusion's schedule takes any axes that make up its loops, and not just those.
bool MaySplitLoops(ir::FusionOp fusion);

// Fails, with a diagnostic, on a fusion that `fuse` and `lower-complex` could not have made.
// With `for_wide_vectors`, the last axis stays whole where only repeated loads would split it.
mlir::FailureOr<Body> Scalarize(ir::FusionOp fusion, ir::Axes axes, bool for_wide_vectors);

}  // namespace argand::codegen
