// What the ops that make, rearrange and combine whole tensors compute.
#pragma once

#include "ir/interpreter/elements.h"

namespace argand::ir::interpreter {

// The promoted operands have one dtype. Returns nothing for an op that has no rule.
std::optional<Array> EvaluateTensorOp(mlir::Operation* op, Operands operands);

}  // namespace argand::ir::interpreter
