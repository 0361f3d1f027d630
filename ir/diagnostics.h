// Carries MLIR's errors, with the user's file and line, out to callers that expect absl::Status.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "mlir/IR/Diagnostics.h"

namespace argand::ir {

// "model.cc:12", or empty where the location has no file.
std::string SourceLine(mlir::Location location);

// Keeps the first error emitted during its lifetime. Later ones usually follow from it.
class ErrorCollector : public mlir::ScopedDiagnosticHandler {
 public:
  explicit ErrorCollector(mlir::MLIRContext* context);

  // "model.cc:12: matmul: ...", or OK.
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace argand::ir
