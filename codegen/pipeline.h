#pragma once

#include "absl/status/statusor.h"

#include "codegen/compile_options.h"
#include "runtime/artifact/artifact.h"

namespace mlir {
class ModuleOp;
}  // namespace mlir

namespace argand::codegen {

// Compiles a copy of `module`, which may be a frontend's or the dump of any graph stage.
absl::StatusOr<Artifact> Compile(mlir::ModuleOp module, const CompileOptions& options);

}  // namespace argand::codegen
