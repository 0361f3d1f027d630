#include <cmath>

#include "tests/conformance/random_graph/steps.h"

namespace argand::conformance {

using enum DType;

Node Gathering(Pool& pool) {
  Node x = WithAnAxis(pool);
  const int64_t axis = AnyAxis(pool, x);
  const int64_t size = x.shape()[axis];
  if (size == 0) return x;
  Shape shape = x.shape();
  shape[axis] = pool.OneIn(2) ? size : pool.AnySize(size * pool.Room(x));
  return Rearranged(pool.OneIn(2) ? Gather(x.tensor, axis, pool.Indices(shape, size))
                                  : IndexSelect(x.tensor, axis, pool.Indices({shape[axis]}, size)),
                    {x});
}

Node Scattering(Pool& pool) {
  Node updates = NotBool(WithAnAxis(pool));
  const int64_t axis = AnyAxis(pool, updates);
  const int64_t count = updates.shape()[axis];
  Shape shape = updates.shape();
  shape[axis] = std::max<int64_t>(pool.AnySize(count + 1), 1);
  const bool adds = !pool.OneIn(3);
  updates = adds ? Summable(updates, count) : NotComplex(pool.Exact(updates));
  const Node x = Tamed(Cast(pool.Exact(pool.Shaped(shape)), updates.dtype()));
  if (adds && pool.OneIn(2)) {
    return Derive(IndexAdd(x.tensor, axis, pool.Indices({count}, shape[axis]), updates.tensor),
                  {x, updates}, x.bound + updates.bound * static_cast<double>(count),
                  std::min(x.grid, updates.grid));
  }
  const Tensor indices = pool.Indices(updates.shape(), shape[axis]);
  if (adds) {
    return Derive(ScatterAdd(x.tensor, axis, indices, updates.tensor), {x, updates},
                  x.bound + updates.bound * static_cast<double>(count),
                  std::min(x.grid, updates.grid));
  }
  const auto scatter = pool.OneOf(std::vector{&ScatterMax, &ScatterMin, &Scatter});
  return Rearranged(scatter(x.tensor, axis, indices, updates.tensor, {}), {x, updates});
}

Node Recurrence(Pool& pool) {
  Node x = WithAnAxis(pool);
  const int64_t axis = AnyAxis(pool, x);
  if (pool.OneIn(2)) {
    x = Summable(x, x.shape()[axis]);
    return Derive(CumSum(x.tensor, axis), {x}, x.bound * static_cast<double>(x.shape()[axis]),
                  x.grid);
  }
  const Node decay = Inexact(Partner(pool, x));
  return Derive(LinearRecurrence(decay.tensor * 0.25, x.tensor, axis), {decay, x}, 4 * x.bound);
}

Node Sampling(Pool& pool) {
  const Node x = Inexact(pool.Any());
  if (pool.OneIn(2)) return Derive(Dropout(x.tensor, 0.5), {x}, 2 * x.bound, x.grid);
  if (pool.OneIn(2)) return Derive(RandomUniform(pool.program(), x.dtype(), x.shape()), {}, 1.5);
  return Derive(RandomNormal(pool.program(), x.dtype(), x.shape()), {}, 9);
}

Node Transform(Pool& pool) {
  Node x = Inexact(WithAnAxis(pool));
  std::vector<int64_t> axes = pool.Shuffled(x.rank());
  axes.resize(pool.Between(1, std::min<int64_t>(x.rank(), 3)));
  FftOptions options = {.norm = FftNorm::kOrtho};
  int64_t points = 1;
  for (const int64_t axis : axes) points *= options.sizes.emplace_back(x.shape()[axis]);
  // The interpreter's transform is slow.
  if (x.size() == 0 || x.size() * std::ranges::max(options.sizes) > 2000000) return x;
  options.sizes.back() += pool.OneIn(3) ? 1 : 0;
  const auto transform =
      pool.OneOf(std::vector{&Fft, &Ifft, &Irfft, IsComplex(x.dtype()) ? &Fft : &Rfft});
  return Derive(transform(x.tensor, axes, options, {}), {x},
                x.bound * std::sqrt(2 * static_cast<double>(points)));
}

Node Sliding(Pool& pool) {
  Node x = Inexact(pool.Any());
  Shape shape = Refactored(pool, x.size());
  while (shape.size() < 3) shape.insert(shape.begin(), 1);
  if (x.size() == 0 || shape[1] > 64) return x;
  x.tensor = Reshape(x.tensor, shape);
  Shape kernel;
  ConvOptions options = {.stride = {}, .padding = {}, .dilation = {}};
  for (const int64_t size : std::span(shape).subspan(2)) {
    kernel.push_back(pool.Between(1, std::min<int64_t>(size, 3)));
    options.stride.push_back(pool.Between(1, 2));
    options.padding.push_back(pool.Between(0, kernel.back() / 2));
    options.dilation.push_back(pool.Between(1, size >= 2 * kernel.back() ? 2 : 1));
  }
  const PoolOptions windows = {
      .stride = options.stride, .padding = options.padding, .ceil_mode = pool.OneIn(2)};
  if (pool.OneIn(5)) return Derive(AvgPool(x.tensor, kernel, windows), {x}, x.bound);
  if (pool.OneIn(4)) {
    x = NotComplex(pool.Exact(x));
    return Rearranged(MaxPool(x.tensor, kernel, windows), {x});
  }
  options.groups = pool.OneOf<int64_t>({1, 1, shape[1], shape[1] % 2 == 0 ? 2 : 1});
  const int64_t inputs = shape[1] / options.groups;
  const int64_t outputs = pool.AnySize(std::min<int64_t>(inputs * pool.Room(x), 17));
  const int64_t terms = inputs * ElementCount(kernel);
  const bool transposed = pool.Room(x) > 8 && pool.OneIn(3);
  if (outputs == 0) return x;
  kernel.insert(kernel.begin(),
                {transposed ? shape[1] : outputs * options.groups, transposed ? outputs : inputs});
  x = Summable(x, terms);
  const Node weight = Summable(pool.Shaped(kernel), terms);
  return Derive((transposed ? ConvTranspose : Conv)(x.tensor, weight.tensor, {}, options, {}),
                {x, weight}, x.bound * weight.bound * static_cast<double>(terms),
                x.grid * weight.grid);
}

}  // namespace argand::conformance
