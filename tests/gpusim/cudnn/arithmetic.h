// What a convolution computes.
#pragma once

#include "tests/gpusim/cudnn/objects.h"

namespace argand::gpusim::cudnn {

int64_t ElementBytes(const Tensor& tensor);
int64_t ElementCount(const Tensor& tensor, size_t first_axis = 0);

// `data` holds the input, the weight and the output.
void Convolve(const Problem& problem, std::span<std::byte* const> data);

}  // namespace argand::gpusim::cudnn
