#include "ir/convolution.h"

namespace argand::ir {

Val Window(Val x, int64_t axis, int64_t size, int64_t step, int64_t dilation) {
  Builder& builder = x.builder();
  return builder.Make<WindowOp>({x}, {{"axis", builder.getI64IntegerAttr(axis)},
                                      {"size", builder.getI64IntegerAttr(size)},
                                      {"step", builder.getI64IntegerAttr(step)},
                                      {"dilation", builder.getI64IntegerAttr(dilation)}});
}

Sliding Sliding::Of(ConvolutionOp op) {
  return {op.getStrides().vec(), op.getPadding().vec(), op.getDilations().vec(),
          static_cast<int64_t>(op.getGroups())};
}

Val Convolution(ConvolutionRole role, Val lhs, Val rhs, const Sliding& sliding, Dims shape) {
  if (!lhs) return lhs;
  Builder& builder = lhs.builder();
  return builder.Make<ConvolutionOp>(
      {lhs, rhs},
      {{"role", ConvolutionRoleAttr::get(builder.getContext(), role)},
       {"strides", builder.getDenseI64ArrayAttr(sliding.strides)},
       {"padding", builder.getDenseI64ArrayAttr(sliding.padding)},
       {"dilations", builder.getDenseI64ArrayAttr(sliding.dilations)},
       {"groups", builder.getI64IntegerAttr(sliding.groups)}},
      TensorType(builder.getContext(), lhs.dtype(), shape));
}

mlir::Value TensorOf(ConvolutionOp op, ConvolutionRole role) {
  if (role == op.getRole()) return op.getResult();
  const bool is_first = role == kTiedRoles[op.getRole() == kTiedRoles[0] ? 1 : 0];
  return is_first ? op.getLhs() : op.getRhs();
}

}  // namespace argand::ir
