// Values of one type as the rows of one tensor, without copying them one by one where that can be.
#pragma once

#include "passes/rolling/statements.h"

namespace argand::passes {

// Their operands, if they are all the same view of operands of one type.
std::optional<ir::Values> WithoutView(const Statements& statements,
                                      llvm::ArrayRef<mlir::Value> values);

// Whether they are constants, or the same views of slices of one tensor.
bool AreRowsOfOne(const Statements& statements, llvm::ArrayRef<mlir::Value> values);

Val Stack(ir::Builder& builder, const Statements& statements, llvm::ArrayRef<mlir::Value> values);

// Where many neighbouring parts of a concat are rows of one tensor, takes them at once.
void MergeRows(mlir::Block& block);

}  // namespace argand::passes
