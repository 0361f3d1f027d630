// What keeps composite functions accurate. Internal to the frontend.
#pragma once

#include "frontend/pointwise.h"
#include "frontend/reductions.h"

namespace argand::frontend {

// x in at least 32 bits: 16-bit sums overflow, and 16-bit steps each round.
inline Tensor Widened(const Tensor& x) {
  if (IsInexact(x.dtype())) return Convert(x, std::max(x.dtype(), DType::kF32));
  return x.Reject("needs floats or complex numbers, but got ", x.type_name());
}

// What to take from x so that Exp cannot overflow, with the axes kept. It cancels in the end, so it
// needs no gradient.
inline Tensor Peak(const Tensor& x, const Axes& axes) {
  const Tensor real = IsComplex(x.dtype()) ? Real(x) : x;
  return StopGradient(x.size() == 0 ? Sum(real, axes, true) : Max(real, axes, true));
}

}  // namespace argand::frontend
