// A concat of very many parts is a tree, so that no rule and no kernel has to look at them all.
#pragma once

#include "ir/ops.h"

namespace argand::passes {

// `simplify` gathers the parts of a concat that has more than `kMostParts` into branches.
inline constexpr size_t kBranchParts = 128, kMostParts = 2 * kBranchParts;

// A branch stays an op of its own, and `fuse` stores it.
inline bool IsBranch(mlir::Value value) {
  auto concat = value.getDefiningOp<ir::ConcatOp>();
  return concat && concat.getParts().size() >= kBranchParts &&
         llvm::any_of(value.getUsers(), llvm::IsaPred<ir::ConcatOp>);
}

}  // namespace argand::passes
