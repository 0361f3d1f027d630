// Builds windows and convolutions, and takes the latter apart.
#pragma once

#include <array>

#include "ir/builder.h"

namespace argand::ir {

Val Window(Val x, int64_t axis, int64_t size, int64_t step = 1, int64_t dilation = 1);

// How a convolution's weight slides over its input.
struct Sliding {
  static Sliding Of(ConvolutionOp op);

  Shape strides, padding, dilations;
  int64_t groups = 1;
};

// `shape` is the result's, which an output does not need.
Val Convolution(ConvolutionRole role, Val lhs, Val rhs, const Sliding& sliding, Dims shape = {});

// The order of the three tensors that a convolution ties. Its operands keep it.
inline constexpr std::array kTiedRoles = {ConvolutionRole::kInput, ConvolutionRole::kWeight,
                                          ConvolutionRole::kOutput};

// The operand or the result of `op` that has the role.
mlir::Value TensorOf(ConvolutionOp op, ConvolutionRole role);

}  // namespace argand::ir
