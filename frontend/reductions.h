// Functions that combine elements along axes. With `keepdims` those axes stay, with size 1.
#pragma once

#include "frontend/views.h"

namespace argand {

// Bools and integers give i64.
Tensor Sum(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
           Location at = {});
Tensor Prod(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
            Location at = {});

// Equal extremes share the gradient, as in PyTorch's `amax`.
Tensor Max(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
           Location at = {});
Tensor Min(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
           Location at = {});

// The position of the first maximum, or of the first NaN.
Tensor ArgMax(const Tensor& x, int64_t axis, bool keepdims = false, Location at = {});

// These take floats and complex numbers, and work in at least 32 bits.
Tensor Mean(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
            Location at = {});
Tensor LogSumExp(const Tensor& x, const Axes& axes = Axes::All(), bool keepdims = false,
                 Location at = {});
Tensor Softmax(const Tensor& x, int64_t axis = -1, Location at = {});
Tensor LogSoftmax(const Tensor& x, int64_t axis = -1, Location at = {});

}  // namespace argand
