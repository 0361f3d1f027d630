// Gradcheck on IR, for tools and tests.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include "argand/gradcheck.h"

namespace argand::gradcheck {

// `module` is verified, and is left as it is. Returns how many derivatives were compared.
absl::StatusOr<int64_t> Check(mlir::ModuleOp module, const GradcheckOptions& options);

}  // namespace argand::gradcheck
