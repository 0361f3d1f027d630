// Products of matrices and vectors.
#pragma once

#include "frontend/tensor.h"

namespace argand {

// As in PyTorch, leading axes broadcast, and a vector is a row on the left or a column on the
// right. Operands of different dtypes are promoted, and neither is conjugated.
Tensor Matmul(const Tensor& a, const Tensor& b, Location at = {});

}  // namespace argand
