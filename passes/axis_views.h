// Views that rewrites along one axis have in common.
#pragma once

#include "ir/builder.h"

namespace argand::passes {

// x with axes of size 1 in front.
ir::Val WithRank(ir::Val x, int64_t rank);

// x broadcast along one axis only.
ir::Val AlongWholeAxis(ir::Val x, int64_t axis, int64_t length);

// The axis as two, [pieces, length]. The scalar `fill` completes the last piece.
ir::Val Cut(ir::Val x, int64_t axis, int64_t length, ir::Val fill);

}  // namespace argand::passes
