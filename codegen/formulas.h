// Writes into the artifact what each node computes and for which source lines, for argand-run.
#pragma once

#include "llvm/ADT/StringMap.h"

#include "codegen/placement.h"
#include "ir/kernels.h"

namespace argand::codegen {

class Formulas {
 public:
  explicit Formulas(schema::ProgramT& program) : program_(program) {}

  // Gives `node` the lines and sections of `kernel`, and `entry` their tensors.
  void Describe(const ir::Kernel& kernel, const Placement& placement, schema::EntryT& entry,
                schema::NodeT& node);

 private:
  // Each gives a position in one of the artifact's lists, to which it adds only what is new.
  uint32_t TextOf(llvm::StringRef text);
  uint32_t LineOf(mlir::Location location);
  uint32_t TypeOf(mlir::Value value);
  uint32_t TensorOf(mlir::Value value, const Placement& placement, schema::EntryT& entry);
  // Appends to `inputs` what the formula's arguments stand for.
  uint32_t FormulaOf(ir::FusionOp fusion, llvm::SmallVectorImpl<mlir::Value>& inputs);

  std::vector<uint32_t> LinesOf(const ir::Kernel& kernel);

  schema::ProgramT& program_;
  llvm::StringMap<uint32_t> texts_;
  llvm::DenseMap<mlir::Location, uint32_t> lines_;
  llvm::DenseMap<mlir::Type, uint32_t> types_;
  llvm::DenseMap<mlir::Value, uint32_t> tensors_;
  // By their bytes.
  llvm::StringMap<uint32_t> formulas_;
};

}  // namespace argand::codegen
