#include "codegen/cuda/convolution_call.h"

#include "codegen/cuda/direct_convolution.h"
#include "codegen/cuda/product_call.h"
#include "ir/convolution.h"

namespace argand::codegen::cuda {
namespace {

using ir::ConvolutionRole;

// The tensor in memory that `value` is a reshape of, or null.
mlir::Value StoredAs(ir::FusionOp fusion, mlir::Value value) {
  while (auto reshape = value.getDefiningOp<ir::ReshapeOp>()) value = reshape.getX();
  return InMemory(fusion, value);
}

}  // namespace

mlir::LogicalResult DescribeConvolution(ir::ConvolutionOp op, const std::string& symbol,
                                        const Placement& placement, KernelModule& kernels,
                                        schema::NodeT& node) {
  auto fusion = cast<ir::FusionOp>(op->getParentOp());
  for (const ConvolutionRole role : ir::kTiedRoles) {
    const bool written = role == op.getRole();
    const mlir::Value stored = written ? fusion.getResult(0) : StoredAs(fusion, TensorOf(op, role));
    if (!stored || !IsFloat(ir::DTypeOf(stored))) {
      return ir::Reject(op) << "cuDNN needs real floats that lie densely in memory";
    }
    node.operands.push_back(placement.OperandFor(stored, written));
  }
  schema::ConvolutionT call;
  call.dtype = static_cast<schema::DType>(ir::DTypeOf(op));
  call.role = static_cast<schema::ConvolutionRole>(op.getRole());
  call.input = ir::ShapeOf(TensorOf(op, ConvolutionRole::kInput));
  call.weight = ir::ShapeOf(TensorOf(op, ConvolutionRole::kWeight));
  call.output = ir::ShapeOf(TensorOf(op, ConvolutionRole::kOutput));
  call.strides = op.getStrides();
  call.padding = op.getPadding();
  call.dilations = op.getDilations();
  call.groups = op.getGroups();
  if (std::optional<schema::CudaKernelT> direct = AddDirectConvolution(call, symbol, kernels)) {
    call.direct = std::make_unique<schema::CudaKernelT>(*std::move(direct));
  }
  node.work.Set(std::move(call));
  return mlir::success();
}

}  // namespace argand::codegen::cuda
