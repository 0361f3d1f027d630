// Poses each product so that it reads its operands, and writes its result, in the order in which
// its neighbours have them. The transposes around it then cancel in the kernels' indices.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "ir/builder.h"
#include "passes/machine.h"

namespace argand::passes {

void FollowLayouts(mlir::func::FuncOp entry, const Machine& machine);

// A batch of shorter products, whose results are added. The batch axes come out flattened.
ir::Val InPieces(ir::Val a, ir::Val b, int64_t pieces);

// The bands that a CPU's chain would make of these rows, or else 1. A sum over the rows joins the
// chain if it is cut likewise, and then reads nothing that another core wrote.
int64_t BandsOfRows(int64_t rows, const Machine& machine);

}  // namespace argand::passes
