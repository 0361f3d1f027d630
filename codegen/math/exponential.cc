// exp and the functions that are built on it. All use exp(n ln 2 + r) = 2^n exp(r).
#include <cmath>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

namespace argand::codegen {
namespace {

// x = n ln 2 + r with |r| <= ln(2)/2.
struct Reduced {
  Val exponent;  // An integer whose low bits hold n + offset.
  Val r;
};

// Adding 1.5 * 2^fraction_bits rounds to an integer and leaves that in the sum's low bits, so no
// conversion between floats and integers is needed.
Reduced Reduce(Val x, int offset) {
  double shifter = std::ldexp(1.5, x.fraction_bits()) + offset;
  Val shifted = Fma(x, std::numbers::log2e, shifter);
  Val n = shifted - shifter;
  return {Bits(shifted), Fma(n, -x.Term(kLn2Parts, 1), Fma(n, -x.Term(kLn2Parts, 0), x))};
}

Val PowerOfTwo(Val biased_exponent) {
  return FromBits(biased_exponent << biased_exponent.fraction_bits());
}

// Beyond this magnitude exp is zero or infinite.
double ExpLimit(Val x) { return x.ByPrecision(105, 746); }

// Beyond this magnitude exp(-x) vanishes beside 1.
double Expm1Limit(Val x) { return x.ByPrecision(20, 40); }

// 2^n itself may be out of range, so it is applied in two halves, which also rounds a subnormal
// result correctly.
Reduced ReduceForExp(Val x) {
  return Reduce(AtLeast(AtMost(x, ExpLimit(x)), -ExpLimit(x)), 2 * x.exponent_bias());
}

Val ExpOfReduced(Val exponent, Val r) {
  Val half = exponent >> 1;
  Val exp_r = Fma(Fma(Polynomial(r, kExpPolynomial), r, 1), r, 1);
  return exp_r * PowerOfTwo(half) * PowerOfTwo(exponent - half);
}

// 2^-k expm1(x) = 2^(n-k) expm1(r) + (2^(n-k) - 2^-k), where 2^(n-k) must be a normal number.
Val ScaledExpm1(Val x, int k) {
  auto [exponent, r] = Reduce(x, x.exponent_bias() - k);
  Val scale = PowerOfTwo(exponent);
  return Fma(scale, Fma(r * r, Polynomial(r, kExpPolynomial), r), scale - std::ldexp(1.0, -k));
}

}  // namespace

Val Exp(Val x) {
  auto [exponent, r] = ReduceForExp(x);
  return ExpOfReduced(exponent, r);
}

Val Exp(DoubleWord x) {
  auto [exponent, r] = ReduceForExp(x.high);
  // The low word of a clamped argument may be huge or NaN.
  return ExpOfReduced(exponent, r + Select(Abs(x.high) < ExpLimit(x.high), x.low, 0));
}

Val Expm1(Val x) {
  // Halving keeps 2^n finite up to the overflow threshold, but would round the tiniest arguments.
  Val clamped = AtLeast(AtMost(x, x.ByPrecision(89, 710)), -Expm1Limit(x));
  return Select(Abs(x) < 0x1p-60, x, 2 * ScaledExpm1(clamped, /*k=*/1));
}

// tanh(a) = e / (e + 2) with e = expm1(2a), which does not cancel for a >= 0.
Val Tanh(Val x) {
  Val e = ScaledExpm1(AtMost(2 * Abs(x), Expm1Limit(x)), /*k=*/0);
  return CopySign(e / (e + 2), x);
}

// erf(a) = -expm1(log(erfc(a))). That logarithm is nearly a parabola, and its errors matter less
// and less as a grows, so one polynomial covers every a >= 0 for which erf is not 1.
Val Erf(Val x) {
  Val a = AtMost(Abs(x), x.ByPrecision(4, 6));
  return CopySign(ScaledExpm1(-Fma(a, Polynomial(a, kErfPolynomial), a), /*k=*/0), x);
}

}  // namespace argand::codegen
