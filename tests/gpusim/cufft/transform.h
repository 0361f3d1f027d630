// What a cuFFT plan touches and computes.
#pragma once

#include <cufft.h>

#include "tests/gpusim/driver/library.h"

namespace argand::gpusim::cufft {

// The elements of one side: batch b's element i lies at b * distance + i * stride.
struct Layout {
  std::vector<int64_t> sizes;
  bool real;
  int64_t stride, distance;

  int64_t count() const;
};

struct Transform {
  cufftType type;
  std::vector<int64_t> lengths;
  int64_t batch;
  Layout input, output;

  bool is_double() const { return type == CUFFT_Z2Z || type == CUFFT_D2Z || type == CUFFT_Z2D; }
};

library::Access AccessOf(const Transform& transform, const Layout& layout, const char* name,
                         library::Access::Mode mode, const void* address);

// `direction` is the sign of the exponent.
void Compute(const Transform& transform, int direction, const std::byte* input, std::byte* output);

}  // namespace argand::gpusim::cufft
