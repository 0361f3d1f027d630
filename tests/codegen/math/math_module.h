// Builds, lowers and runs small modules that use the elementary functions.
#pragma once

#include <memory>
#include <string>

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir {
class ExecutionEngine;
}

namespace argand {

// Parses `source` and expands its math. As no op stands for hypot, arith.maxnumf does here.
mlir::OwningOpRef<mlir::ModuleOp> ParseAndExpand(const std::string& source);

// A function `name(x, y, out)` of three pointers that applies `op` to one `type`'s worth of data.
std::string KernelSource(const std::string& name, const std::string& op, int arity,
                         const std::string& type);

// This and HostProgram lower `module` in place.
std::string CompileToPtx(mlir::ModuleOp module);

class HostProgram {
 public:
  using Kernel = void (*)(const void* x, const void* y, void* out);

  explicit HostProgram(mlir::ModuleOp module);
  ~HostProgram();

  Kernel Find(const std::string& name) const;

 private:
  std::unique_ptr<mlir::ExecutionEngine> engine_;
};

}  // namespace argand
