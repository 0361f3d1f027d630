// Reverse-mode gradients. They are tensors like any other, so they can be differentiated in turn.
//
// The convention is PyTorch's: the gradient of a real L at z = x + iy is dL/dx + i dL/dy.
#pragma once

#include <vector>

#include "frontend/tensor.h"

namespace argand {

// The gradient of `y`, one real number, with respect to any earlier tensors. It is 0 for those
// that `y` does not depend on.
Tensor Grad(const Tensor& y, const Tensor& x, Location at = {});
std::vector<Tensor> Grad(const Tensor& y, const std::vector<Tensor>& xs, Location at = {});

// The same for any `y`, given the gradient `seed` that arrives at it.
std::vector<Tensor> Vjp(const Tensor& y, const Tensor& seed, const std::vector<Tensor>& xs,
                        Location at = {});

struct ParameterGradient {
  Variable parameter;
  Tensor gradient;
};

// What optimizers take.
using Gradients = std::vector<ParameterGradient>;

// The gradients of `loss` for all of the program's parameters, or for `parameters`, each once.
// Those that no gradient reaches are left out; if that is all of them, it is a mistake.
Gradients Backward(const Tensor& loss, Location at = {});
Gradients Backward(const Tensor& loss, const std::vector<Variable>& parameters, Location at = {});

}  // namespace argand
