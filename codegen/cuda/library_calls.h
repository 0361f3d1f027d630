#pragma once

#include "codegen/placement.h"
#include "ir/ops.h"

namespace argand::codegen::cuda {

// Fills in the operands and the work of the node that runs a library fusion.
mlir::LogicalResult DescribeLibraryCall(ir::FusionOp fusion, const Placement& placement,
                                        schema::NodeT& node);

}  // namespace argand::codegen::cuda
