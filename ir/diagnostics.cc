#include "ir/diagnostics.h"

#include "support/status.h"

namespace argand::ir {

std::string SourceLine(mlir::Location location) {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  if (!place) return "";
  if (place.getLine() == 0) return place.getFilename().str();
  return absl::StrCat(place.getFilename().str(), ":", place.getLine());
}

ErrorCollector::ErrorCollector(mlir::MLIRContext* context) : ScopedDiagnosticHandler(context) {
  setHandler([this](mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    const std::string line = SourceLine(diagnostic.getLocation());
    status_.Update(InvalidArgument(line, line.empty() ? "" : ": ", diagnostic.str()));
  });
}

}  // namespace argand::ir
