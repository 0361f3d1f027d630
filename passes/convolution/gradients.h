// The gradient rules of `window` and `convolution`.
#pragma once

#include "ir/builder.h"

namespace argand::passes {

ir::Val WindowGrad(ir::WindowOp op, ir::Val g);
ir::Val ConvolutionGrad(ir::ConvolutionOp op, ir::Val g, unsigned operand);

}  // namespace argand::passes
