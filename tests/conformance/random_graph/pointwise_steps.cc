#include <cmath>

#include "tests/conformance/random_graph/steps.h"

namespace argand::conformance {

using enum DType;

Node Arithmetic(Pool& pool) {
  const Node a = pool.Any();
  const Node b = Partner(pool, a);
  const double grid = std::min(a.grid, b.grid);
  switch (pool.Between(0, 6)) {
    case 0:
      return Derive(a.tensor + b.tensor, {a, b}, a.bound + b.bound, grid);
    case 1:
      return Derive(NotBool(b).tensor - NotBool(a).tensor, {a, b}, a.bound + b.bound, grid);
    case 2:
      return Derive(-NotBool(a).tensor, {a}, a.bound, a.grid);
    case 3: {
      const double number = pool.OneOf<double>({0, 1, -1, 0.5, 2});
      return pool.OneIn(2) ? Derive(a.tensor * number, {a}, 2 * a.bound, a.grid / 2)
                           : Derive(number + a.tensor, {a}, a.bound + 2, std::min(a.grid, 0.5));
    }
    default:
      return Derive(a.tensor * b.tensor, {a, b}, a.bound * b.bound, a.grid * b.grid);
  }
}

Node Smooth(Pool& pool) {
  struct Formula {
    Tensor (*of)(const Tensor& a, const Tensor& b);
    double bound;
    bool is_real = false;
  };
  using T = const Tensor&;
  static const std::vector<Formula> formulas = {
      {[](T a, T) { return Exp(a * 0.4); }, 3.4},
      {[](T a, T) { return Expm1(a / 3); }, 1.8},
      {[](T a, T) { return Log(a + 4); }, 2.2},
      {[](T a, T) { return Log1p(a * 0.2); }, 1},
      {[](T a, T) { return Sqrt(a + 4); }, 2.7},
      {[](T a, T) { return 1 / Sqrt(a + 4); }, 1},
      {[](T a, T) { return Sin(a * 0.5); }, 2.4},
      {[](T a, T) { return Cos(a * 0.5); }, 2.4},
      {[](T a, T) { return Tanh(a * 0.3); }, 1.3},
      {[](T a, T) { return Abs(a + 4); }, 7},
      {[](T a, T) { return Sign(a - 4); }, 1},
      {[](T a, T) { return Pow(a, 2); }, 9},
      {[](T a, T) { return Pow(a * 0.5, 3); }, 3.4},
      {[](T a, T b) { return Pow(a * 0.25 + 2, b * 0.25); }, 3},
      {[](T a, T b) { return a / (b + 4); }, 3},
      {[](T a, T b) { return b / (a - 4); }, 3},
      {[](T a, T) { return Tanh(a); }, 1, true},
      {[](T a, T) { return Erf(a); }, 1, true},
      {[](T a, T) { return Exp(a * C128(0, 1)); }, 1, true},
      {[](T a, T b) { return Atan2(a, b + 4); }, 1.3, true},
      {[](T a, T b) { return Hypot(a, b + 4); }, 7.7, true},
      {[](T a, T) { return Softmax(a); }, 1, true}};
  const Formula formula = pool.OneOf(formulas);
  Node a = Inexact(pool.Any());
  Node b = Inexact(Partner(pool, a));
  if (formula.is_real) {
    a = NotComplex(a);
    b = NotComplex(b);
  }
  return Derive(formula.of(a.tensor, b.tensor), {a, b}, formula.bound);
}

Node Jump(Pool& pool) {
  const Node a = NotBool(NotComplex(pool.Exact(pool.Any())));
  const Node b = NotComplex(pool.Exact(Partner(pool, a)));
  switch (pool.Between(0, 8)) {
    case 0:
      return Rearranged(pool.OneOf<Tensor>({Abs(a.tensor), Relu(a.tensor)}), {a});
    case 1:
      return Derive(pool.OneOf<Tensor>({Floor(a.tensor), Round(a.tensor), Sign(a.tensor)}), {a},
                    a.bound + 1, 1);
    case 2:
      return Rearranged(Maximum(a.tensor, b.tensor), {a, b});
    case 3:
      return Rearranged(Minimum(b.tensor, a.tensor), {a, b});
    case 4:
      return Rearranged(CopySign(a.tensor, Select(b.tensor < 0.5, -1.0, 1.0)), {a});
    case 5:
      return Rearranged(Rem(a.tensor, 2), {a});
    default:
      return Derive(pool.OneOf<Tensor>({a.tensor < b.tensor, a.tensor >= b.tensor, a.tensor > 0,
                                        Equal(a.tensor, b.tensor), NotEqual(a.tensor, b.tensor)}),
                    {}, 1);
  }
}

Node Choice(Pool& pool) {
  const Node a = pool.Any();
  const Node b = Partner(pool, a);
  const Node mask = NotComplex(pool.Exact(Partner(pool, a)));
  const Tensor condition = mask.dtype() == kBool ? mask.tensor : mask.tensor > 0.5;
  return Rearranged(Select(condition, a.tensor, b.tensor), {a, b});
}

Node Integral(Pool& pool) {
  const Node a = pool.Exact(pool.Any());
  const Tensor x = Cast(a, pool.OneOf<DType>({kU8, kI32, kI64})).tensor;
  const Node b = pool.Exact(Partner(pool, a));
  Tensor y = Cast(b, pool.OneOf<DType>({kBool, kU8, kI32, kI64})).tensor;
  if (a.rank() > 0 && pool.OneIn(3)) y = pool.program().Iota(a.shape(), AnyAxis(pool, a));
  return Derive(pool.OneOf<Tensor>({x & y, x | y, x ^ y, Quot(x, y), Rem(x, y), x * 1000003 + y}),
                {}, HUGE_VAL);
}

Node Conversion(Pool& pool) {
  const Node x = pool.Any();
  const DType dtype = pool.AnyDType();
  switch (pool.Between(0, 5)) {
    case 0:
      return Rearranged(pool.OneOf<Tensor>({Real(x.tensor), Imag(x.tensor), Conj(x.tensor)}), {x});
    case 1: {
      const Node a = Inexact(NotComplex(x));
      const Node b = Inexact(NotComplex(Partner(pool, x)));
      return Derive(Complex(a.tensor, b.tensor), {a, b}, std::hypot(a.bound, b.bound),
                    std::min(a.grid, b.grid));
    }
    case 2:
      return Rearranged(pool.OneIn(2) ? StopGradient(x.tensor) : Conj(x.tensor), {x});
    default:
      return Cast(IsInexact(dtype) ? x : pool.Exact(x), dtype);
  }
}

}  // namespace argand::conformance
