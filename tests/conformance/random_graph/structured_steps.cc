#include <cmath>

#include "tests/conformance/random_graph/steps.h"

namespace argand::conformance {

using enum DType;

Node Gathering(Pool& pool) {
  const Node x = WithAnAxis(pool);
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

}  // namespace argand::conformance
