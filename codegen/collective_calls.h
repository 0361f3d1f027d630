// The nodes through which the ranks of a data-parallel step meet, on any target.
#pragma once

#include "codegen/placement.h"
#include "ir/kernels.h"

namespace argand::codegen {

mlir::LogicalResult DescribeCollective(const ir::Kernel& bucket, const Placement& placement,
                                       schema::NodeT& node);

// Sets the fault flag on every rank if any has met a bad index, so that all skip the update.
std::unique_ptr<schema::NodeT> ShareFaults();

}  // namespace argand::codegen
