// Rough counts of the cycles that a core, or a GPU's block, spends on an op.
#pragma once

#include "passes/target/target.h"

namespace argand::passes {

// How many loads it takes to read all of `x`.
double VectorsOf(mlir::Value x, const Target& target);

// The arithmetic of a primitive. For a fusion its loads and stores count too, and for a node of a
// plan or a loop all the fusions within it.
double CyclesOf(mlir::Operation* op, const Target& target);

}  // namespace argand::passes
