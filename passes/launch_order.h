#pragma once

#include <vector>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace argand::passes {

// The numbers below `needs.size()`, each after all that it needs, and otherwise lowest first.
// Staying close to program order keeps tensors alive no longer than the user's program would.
std::vector<size_t> LaunchOrder(llvm::ArrayRef<llvm::SmallVector<size_t>> needs);

}  // namespace argand::passes
