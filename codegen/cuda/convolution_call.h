// A convolution as a call of cuDNN.
#pragma once

#include "codegen/kernel_module.h"
#include "ir/ops.h"

namespace argand::codegen::cuda {

// `op` is all that its fusion computes, reshapes aside.
mlir::LogicalResult DescribeConvolution(ir::ConvolutionOp op, const std::string& symbol,
                                        const Placement& placement, KernelModule& kernels,
                                        schema::NodeT& node);

}  // namespace argand::codegen::cuda
