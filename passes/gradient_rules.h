// The gradient of each primitive, in PyTorch's convention for complex numbers.
#pragma once

#include "ir/builder.h"

namespace argand::passes {

// Whether `value` is an x of some `grad`, and so must not be merged with another or split up.
bool IsDifferentiatedBy(mlir::Value value);

// False where the gradient is 0 whatever the values, as it is for `floor` and for integers.
bool PassesGradient(mlir::OpOperand& operand);

// The gradients of the `wanted` operands of `op`, in their order, given its result's gradient `g`.
// Each may still have the result's dtype, and the axes along which the operand was broadcast.
// Emits an error and fails for an op that has no rule.
mlir::FailureOr<llvm::SmallVector<ir::Val>> OperandGradients(mlir::Operation* op, ir::Val g,
                                                             llvm::ArrayRef<unsigned> wanted);

}  // namespace argand::passes
