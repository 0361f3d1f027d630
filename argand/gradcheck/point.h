// The arguments at which a function is checked.
#pragma once

#include "argand/gradcheck.h"
#include "argand/gradcheck/function.h"

namespace argand::gradcheck {

// f64, or c128 if `like` is complex. Each part lies in ±[0.25, 1), away from the kinks at 0.
Array AwayFromZero(Random& random, DType like, const Shape& shape, bool positive = false);

// Arguments for `function`, which is Function::Of(entry), at which its indices are in range and
// its results are finite.
absl::StatusOr<Arrays> ChoosePoint(mlir::func::FuncOp entry, const Function& function,
                                   const GradcheckOptions& options);

}  // namespace argand::gradcheck
