// What the ops that make, rearrange and combine whole tensors compute.
#pragma once

#include "ir/interpreter/elements.h"
#include "ir/ops.h"

namespace argand::ir::interpreter {

// The promoted operands have one dtype. Returns nothing for an op that has no rule.
std::optional<Array> EvaluateTensorOp(mlir::Operation* op, Operands operands);

// Reduces each element of `x` into the element at its position in a result of that shape.
Array Fold(Reduction reduction, const Array& x, Dims positions, Dims shape);

}  // namespace argand::ir::interpreter
