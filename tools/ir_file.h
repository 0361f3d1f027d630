// A file of IR that a tool was given.
#pragma once

#include "mlir/Parser/Parser.h"

#include "ir/diagnostics.h"
#include "ir/ops.h"
#include "support/status.h"
#include "tools/ir_text.h"

namespace argand {

class IrFile {
 public:
  // Parses and verifies. An error begins with the file and the line.
  absl::Status Read(const std::string& path,
                    void (*register_dialects)(mlir::DialectRegistry&) = ir::RegisterDialects) {
    mlir::DialectRegistry registry;
    register_dialects(registry);
    context_.appendDialectRegistry(registry);
    ARGAND_ASSIGN_OR_RETURN(const std::string text, ReadIrText(path));
    const ir::ErrorCollector errors(&context_);
    module_ = mlir::parseSourceString<mlir::ModuleOp>(text, &context_, path);
    return module_ ? absl::OkStatus() : errors.status();
  }

  mlir::ModuleOp module() const { return *module_; }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

}  // namespace argand
