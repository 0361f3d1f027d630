#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "passes/machine.h"

namespace argand::passes {

// Rewrites each transform into those that the machine can run, without the lines that are all
// padding or that nothing reads.
void LegalizeTransforms(mlir::func::FuncOp entry, const Machine& machine);

}  // namespace argand::passes
