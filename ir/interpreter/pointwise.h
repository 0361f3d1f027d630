// What each elementwise op computes.
#pragma once

#include "ir/interpreter/elements.h"

namespace argand::ir::interpreter {

// The promoted operands have one dtype. Returns nothing for an op that has no rule.
std::optional<Array> EvaluatePointwise(mlir::Operation* op, Operands operands);

}  // namespace argand::ir::interpreter
