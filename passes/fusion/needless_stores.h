// A value becomes a root if several ops read it, but those may end up in few kernels, which may
// load its sources anyway. So do the pooling and the gradient that follow a batch norm and a ReLU.
#pragma once

#include "passes/fusion/groups.h"

namespace argand::passes {

// The roots that the kernels which read them could compute for less than the trip through memory.
llvm::DenseSet<mlir::Value> FindNeedlessStores(const Roots& roots, Groups& groups,
                                               const Machine& machine);

}  // namespace argand::passes
