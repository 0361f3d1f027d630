// Slices and writes at a position that moves from trip to trip, in a tensor that changes too.
#pragma once

#include "passes/rolling/repeats.h"
#include "passes/rolling/statements.h"

namespace argand::passes {

// Makes each such position an operand, so that the trips are alike. That is slower to run than a
// slice, and so the last resort. Returns whether any of the repeats had one.
bool PassMovingPositions(const Statements& statements, llvm::ArrayRef<Repeat> repeats);

}  // namespace argand::passes
