// Rewrites a convolution into what a machine is good at.
#pragma once

#include "ir/builder.h"
#include "passes/machine.h"

namespace argand::passes {

// Null for one that is left to cuDNN.
ir::Val LegalizeConvolution(ir::Builder& builder, ir::ConvolutionOp op, const Machine& machine);

}  // namespace argand::passes
