// The attribute that keeps a check whose result nothing needs.
#pragma once

#include "mlir/IR/Operation.h"

namespace argand::ir {

// On a `check_index`: it can fail the step even if no result depends on it. Until the first
// `simplify` it may have no user, and from then on it has one.
inline constexpr llvm::StringLiteral kRequiredAttr = "argand.required";

inline bool IsRequired(mlir::Operation* op) { return op->hasAttr(kRequiredAttr); }

}  // namespace argand::ir
