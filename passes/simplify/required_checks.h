// Keeps required checks through the removal of dead code.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace argand::passes::simplify {

// Makes extra operands of the function's return of them, so that the rules rewrite them as they do
// any result.
void HoldRequiredChecks(mlir::func::FuncOp function);

// Removes those operands again. A check that no result depends on then gets a use that changes
// nothing, which is all that later passes need to keep it:
//
//   return %loss   ->   return select(min(%check) >= 0, %loss, 0)
void ReleaseRequiredChecks(mlir::func::FuncOp function);

}  // namespace argand::passes::simplify
