// What the passes know about `gather`, `scatter` and `scan`.
#pragma once

#include "ir/builder.h"
#include "passes/machine.h"

namespace argand::passes {

// Gradient rules. `g` is the incoming gradient.
ir::Val GatherGrad(ir::GatherOp op, ir::Val g);
ir::Val ScatterGrad(ir::ScatterOp op, ir::Val g);
ir::Val ScanGrad(ir::ScanOp op, ir::Val g, bool for_decay);

// Rewrites of `legalize`, which give a null Val where the op is fine as it is.
ir::Val LegalizeGather(ir::Builder& builder, ir::GatherOp op, const Machine& machine);
ir::Val LegalizeScatter(ir::Builder& builder, ir::ScatterOp op, const Machine& machine);
ir::Val LegalizeScan(ir::Builder& builder, ir::ScanOp op, const Machine& machine);

}  // namespace argand::passes
