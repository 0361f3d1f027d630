// What a Fourier transform computes.
#pragma once

#include "ir/interpreter/elements.h"
#include "ir/ops.h"

namespace argand::ir::interpreter {

Array Evaluate(FftOp op, Operands operands);

}  // namespace argand::ir::interpreter
