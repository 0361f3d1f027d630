#pragma once

#include "passes/fusion/groups.h"

namespace argand::passes {

// Replaces the ops of `entry` with one `argand.fusion` for each group, in a kernel of its own.
// The groups that write state share the last kernel.
void OutlineGroups(mlir::func::FuncOp entry, const Roots& roots, Groups& groups);

}  // namespace argand::passes
