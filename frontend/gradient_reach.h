// Which tensors get a gradient at all, before any is built. Internal to the frontend.
#pragma once

#include "llvm/ADT/DenseSet.h"
#include "mlir/IR/Value.h"

namespace argand::frontend {

// The values to which PyTorch would pass a gradient of `y`, even one of zeros, rather than None.
// Through gradients of gradients and users' rules it may hold more, but never fewer.
llvm::DenseSet<mlir::Value> ReachedByGradient(mlir::Value y);

}  // namespace argand::frontend
