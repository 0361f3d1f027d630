#include "ir/fft.h"

namespace argand::ir {

Val Fft(Transform transform, Val x, Dims axes, int64_t length) {
  if (!x) return x;
  Builder& builder = x.builder();
  Shape shape = x.shape().vec();
  if (transform == Transform::kIrfft) shape[axes.back()] = length;
  return builder.Make<FftOp>({x},
                             {{"transform", TransformAttr::get(builder.getContext(), transform)},
                              {"axes", builder.getDenseI64ArrayAttr(axes)}},
                             TensorType(builder.getContext(), x.dtype(), shape));
}

Dims SignalShape(FftOp op) {
  return op.getTransform() == Transform::kIrfft ? ShapeOf(op.getResult()) : ShapeOf(op.getX());
}

Val BinWeights(Val bins, int64_t axis, int64_t length, double others) {
  Shape shape(bins.rank() - axis, 1);
  shape[0] = (length - 1) / 2;
  if (shape[0] == 0) return bins.builder().Full(RealOf(bins.dtype()), {}, 1);
  return Pad(bins.builder().Full(RealOf(bins.dtype()), shape, others), 0, 1, 1 - length % 2, 1);
}

Val HermitianPart(Val bins, Dims axes, int64_t length) {
  const auto symmetric_plane = [&](int64_t bin) {
    const Val plane = Narrow(bins, axes.back(), bin, 1);
    if (axes.size() == 1) return Complex(Real(plane), 0);
    Val image = plane;
    for (int64_t axis : axes.drop_back()) {
      const int64_t others = plane.shape()[axis] - 1;
      image = Concat({Narrow(image, axis, 0, 1), Narrow(image, axis, others, others, -1)}, axis);
    }
    return Complex(0.5 * Real(plane) + 0.5 * Real(image), 0.5 * Imag(plane) - 0.5 * Imag(image));
  };
  llvm::SmallVector<Val> parts = {symmetric_plane(0)};
  if (length > 2) parts.push_back(Narrow(bins, axes.back(), 1, (length - 1) / 2));
  if (length % 2 == 0) parts.push_back(symmetric_plane(length / 2));
  return Concat(parts, axes.back());
}

bool IsSmooth(int64_t n) {
  constexpr int64_t kLargestRadix = 31;
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

bool HasKernel(Transform transform, int64_t length, int64_t vector_bytes) {
  constexpr int64_t kMostBytes = 512 << 10;
  // A real line goes in as half as many complex numbers.
  const int64_t packed = IsReal(transform) ? 2 : 1;
  return length > 1 && length % packed == 0 && IsSmooth(length) &&
         length / packed <= kMostBytes / (2 * vector_bytes);
}

bool HasOneBatchStride(Transform transform, Dims shape, Dims axes) {
  for (int64_t axis = axes.front(); axis < axes.back(); ++axis) {
    if (shape[axis] > 1 && !llvm::is_contained(axes, axis)) return false;
  }
  return ElementCount(shape.drop_front(axes.back() + 1)) == 1 ||
         (!IsReal(transform) && ElementCount(shape.take_front(axes.front())) == 1);
}

Val Adjoint(FftOp op, Val y) {
  const Dims axes = op.getAxes();
  const int64_t length = SignalShape(op)[axes.back()];
  switch (op.getTransform()) {
    case Transform::kFft:
      return Fft(Transform::kIfft, y, axes);
    case Transform::kIfft:
      return Fft(Transform::kFft, y, axes);
    case Transform::kRfft:
      return Fft(Transform::kIrfft, y * BinWeights(y, axes.back(), length, 0.5), axes, length);
    case Transform::kIrfft:
      y = Fft(Transform::kRfft, y, axes);
      return y * BinWeights(y, axes.back(), length, 2);
  }
}

}  // namespace argand::ir
