#include "tests/conformance/random_graph/generator.h"

#include "tests/conformance/random_graph/steps.h"

namespace argand::conformance {

Node Partner(Pool& pool, const Node& x) {
  return pool.Shaped(pool.OneIn(2) ? x.shape() : pool.Collapsed(x.shape()));
}

Node WithAnAxis(Pool& pool) {
  const Node x = pool.Any();
  return x.rank() > 0 ? x : Rearranged(Reshape(x.tensor, {1}), {x});
}

int64_t AnyAxis(Pool& pool, const Node& x) { return pool.Between(0, x.rank() - 1); }

Node Summable(const Node& x, int64_t count) {
  return IsInexact(x.dtype()) && count > 100 ? Inexact(x, DType::kF32) : x;
}

Shape Refactored(Pool& pool, int64_t size) {
  Shape shape;
  for (int64_t tries = pool.Between(0, 12); tries > 0 && shape.size() < 4; --tries) {
    const int64_t factor = pool.AnySize(size);
    if (factor == 0 || size % factor != 0) continue;
    shape.push_back(factor);
    size /= factor;
  }
  shape.insert(shape.begin() + pool.Between(0, std::ssize(shape)), size);
  return shape;
}

RandomGraph GenerateGraph(uint64_t seed) {
  using Step = Node (*)(Pool&);
  const std::pair<Step, int> weights[] = {
      {Arithmetic, 8}, {Smooth, 6},    {Jump, 2},          {Choice, 2},     {Integral, 1},
      {Conversion, 3}, {View, 9},      {Concatenation, 3}, {Reduction, 6},  {Product, 3},
      {Gradient, 6},   {Gathering, 2}, {Scattering, 2},    {Recurrence, 2}, {Sampling, 1},
      {Transform, 2},  {Sliding, 2}};
  std::vector<Step> steps;
  for (const auto& [step, weight] : weights) steps.insert(steps.end(), weight, step);
  Pool pool(seed);
  for (int64_t count = pool.Between(4, 24); count > 0; --count) pool.Add(pool.OneOf(steps)(pool));
  return pool.Finish();
}

}  // namespace argand::conformance
