// Where each tensor of a planned entry point lives, in the artifact's terms.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "runtime/artifact/schema_generated.h"

namespace argand::codegen {

// The program's constants, each stored once for all entry points.
class ConstantPool {
 public:
  explicit ConstantPool(std::vector<uint8_t>& bytes) : bytes_(bytes) {}

  int64_t OffsetOf(mlir::DenseElementsAttr constant);

 private:
  std::vector<uint8_t>& bytes_;
  llvm::DenseMap<mlir::Attribute, int64_t> offsets_;
};

class Placement {
 public:
  // Lists the named buffers of `function` in `entry`.
  Placement(mlir::func::FuncOp function, schema::EntryT& entry, ConstantPool& constants);

  // `value` is an argument, a constant or a fusion's result. The operand begins `skipped`
  // elements into it.
  schema::Operand OperandFor(mlir::Value value, bool written, int64_t skipped = 0) const;
  static schema::Operand FaultFlag(bool written);

 private:
  ConstantPool& constants_;
  llvm::DenseMap<mlir::Value, uint32_t> named_;
};

}  // namespace argand::codegen
