// A convolution as a call of cuDNN.
#pragma once

#include "codegen/placement.h"
#include "ir/ops.h"

namespace argand::codegen::cuda {

// `op` is all that its fusion computes, reshapes aside.
mlir::LogicalResult DescribeConvolution(ir::ConvolutionOp op, const Placement& placement,
                                        schema::NodeT& node);

}  // namespace argand::codegen::cuda
