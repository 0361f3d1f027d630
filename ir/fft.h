// Building Fourier transforms, and reading their lengths.
#pragma once

#include "ir/builder.h"

namespace argand::ir {

inline bool IsReal(Transform transform) {
  return transform == Transform::kRfft || transform == Transform::kIrfft;
}
inline bool IsInverse(Transform transform) {
  return transform == Transform::kIfft || transform == Transform::kIrfft;
}

// `length` is that of the last of the axes in an `irfft`'s result. The others ignore it.
Val Fft(Transform transform, Val x, Dims axes, int64_t length = 0);

// The shape of the side that has all n elements of each axis.
Dims SignalShape(FftOp op);

// A factor for the n / 2 + 1 `bins` along `axis` of a real signal's spectrum: 1 for those that are
// their own mirror images, and `others` for the rest, each of which stands for two.
Val BinWeights(Val bins, int64_t axis, int64_t length, double others);

// The part of `bins` that an `irfft` does not ignore, which is the spectrum of a real signal.
Val HermitianPart(Val bins, Dims axes, int64_t length);

// Whether n has only the small prime factors that a CPU's kernel has passes for.
bool IsSmooth(int64_t n);

// Whether a CPU's kernel takes the length, with a vector of lines in the second-level cache.
bool HasKernel(Transform transform, int64_t length, int64_t vector_bytes);

// Whether cuFFT can take the tensor as it lies: the axes are neighbours, and all the others come
// before them or, in a complex transform, after them.
bool HasOneBatchStride(Transform transform, Dims shape, Dims axes);

// The conjugate transpose of `op`, applied to a tensor of its result's type.
Val Adjoint(FftOp op, Val y);

}  // namespace argand::ir
