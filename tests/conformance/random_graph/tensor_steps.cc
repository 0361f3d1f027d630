#include <cmath>

#include "tests/conformance/random_graph/steps.h"

namespace argand::conformance {

using enum DType;

Node View(Pool& pool) {
  const Node x = WithAnAxis(pool);
  const int64_t axis = AnyAxis(pool, x);
  const int64_t size = x.shape()[axis];
  switch (pool.Between(0, 5)) {
    case 0:
      return Rearranged(Reshape(x.tensor, Refactored(pool, x.size())), {x});
    case 1: {
      const int64_t start = pool.OneIn(2) ? 0 : pool.Between(0, size / 2);
      const int64_t stop = size - pool.Between(0, size / 3);
      return Rearranged(Slice(x.tensor, axis, start, stop, pool.OneOf<int64_t>({1, 1, 2, 3})), {x});
    }
    case 2:
      return Rearranged(Reverse(x.tensor, axis), {x});
    case 3: {
      Shape shape = x.shape();
      const auto added = shape.insert(shape.begin() + pool.Between(0, x.rank()), 1);
      const Tensor spaced = Reshape(x.tensor, shape);
      *added = pool.AnySize(pool.Room(x));
      return Rearranged(Broadcast(spaced, shape), {x});
    }
    default:
      return Rearranged(Permute(x.tensor, pool.Shuffled(x.rank())), {x});
  }
}

Node Concatenation(Pool& pool) {
  std::vector parts = {WithAnAxis(pool)};
  Shape shape = parts[0].shape();
  const int64_t axis = AnyAxis(pool, parts[0]);
  const int64_t size = shape[axis];
  for (int64_t count = std::min(pool.Between(1, 3), pool.Room(parts[0])); count > 0; --count) {
    shape[axis] = pool.OneIn(2) ? size : pool.AnySize(size);
    parts.push_back(pool.Shaped(shape));
  }
  std::vector<Tensor> tensors;
  for (const int64_t part : pool.Shuffled(std::ssize(parts))) tensors.push_back(parts[part].tensor);
  return Rearranged(Concat(tensors, axis), parts);
}

Node Reduction(Pool& pool) {
  Node x = WithAnAxis(pool);
  std::vector<int64_t> axes = pool.Shuffled(x.rank());
  axes.resize(pool.OneIn(2) ? 1 : pool.Between(1, x.rank()));
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape()[axis];
  const auto terms = static_cast<double>(count);
  const bool keep = pool.OneIn(2);
  const int64_t kind = pool.Between(0, 9);
  if (kind < 4 && count > 0) {
    x = NotComplex(pool.Exact(x));
    if (kind == 0) return Derive(ArgMax(x.tensor, axes[0], keep), {}, terms);
    if (kind == 1) return Rearranged(Min(x.tensor, axes, keep), {x});
    if (kind == 2 || x.dtype() < kF32) return Rearranged(Max(x.tensor, axes, keep), {x});
    // The gradient finds the maximum by equality, so the operand must round alike wherever it runs.
    return Derive(Max(Sin(x.tensor * 0.3) * 0.7 + 0.1, axes, keep), {x}, 1);
  }
  if (kind == 4 && count <= 17) {
    x = Inexact(x, kF32);
    return Derive(Prod(1 + x.tensor / (3 * terms + 1), axes, keep), {x}, 2.8);
  }
  x = Summable(x, count);
  return Derive(Sum(x.tensor, axes, keep), {x}, x.bound * terms, x.grid);
}

Node Product(Pool& pool) {
  Node a = NotBool(WithAnAxis(pool));
  const int64_t depth = a.shape().back();
  Shape shape = {depth, pool.AnySize(std::min<int64_t>(64, pool.Room(a) * 8))};
  if (shape[1] > depth * pool.Room(a) || shape[1] * depth > 200000 || pool.OneIn(5)) {
    shape.pop_back();
  } else if (a.rank() > 2 && pool.Room(a) > shape[1] && pool.OneIn(2)) {
    shape.insert(shape.begin(), a.shape().begin(), a.shape().end() - 2);
  }
  const bool transposed = shape.size() > 1 && pool.OneIn(2);
  if (transposed) std::swap(shape.back(), shape[shape.size() - 2]);
  Node b = pool.Shaped(shape);
  if (transposed) b.tensor = Transpose(pool.OneIn(2) ? Conj(b.tensor) : b.tensor);
  a = Summable(a, depth);
  b = Summable(b, depth);
  const Tensor product = a.rank() > 1 && shape.size() > 1 && pool.OneIn(3)
                             ? Matmul(Transpose(b.tensor), Transpose(a.tensor))
                             : Matmul(a.tensor, b.tensor);
  return Derive(product, {a, b}, a.bound * b.bound * static_cast<double>(depth), a.grid * b.grid);
}

// Later steps may differentiate the result again.
Node Gradient(Pool& pool) {
  Node y = Inexact(pool.Any());
  if (y.ancestors.empty()) return y;
  const std::vector<size_t> ancestors(y.ancestors.begin(), y.ancestors.end());
  const size_t position = pool.OneIn(2) ? ancestors.front() : pool.OneOf(ancestors);
  const Node x = pool.at(position);
  const Node seed = Tamed(Cast(pool.Shaped(y.shape()), y.dtype()));
  // Where a tensor grows on the way, its gradient is a sum. Scaled, one of random signs is near 1.
  double terms = 1;
  double smallest = HUGE_VAL;
  for (const size_t ancestor : ancestors) {
    const Node& node = pool.at(ancestor);
    if (node.size() == 0 || !node.ancestors.contains(position)) continue;
    smallest = std::min(smallest, static_cast<double>(node.size()));
    terms = std::max(terms, static_cast<double>(node.size()) / smallest);
  }
  Node gradient =
      Derive(Vjp(y.tensor, seed.tensor / std::sqrt(terms), {x.tensor})[0], {y, seed}, HUGE_VAL);
  gradient.error = gradient.gradient_error;
  return gradient;
}

}  // namespace argand::conformance
