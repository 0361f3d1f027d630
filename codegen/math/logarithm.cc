// log, log1p and pow. All use log(2^k m) = k ln 2 + log(m) with sqrt(1/2) <= m < sqrt(2).
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

namespace argand::codegen {
namespace {

int64_t BitsOfConstant(Val model, double number) {
  return model.ByPrecision<int64_t>(std::bit_cast<int32_t>(static_cast<float>(number)),
                                    std::bit_cast<int64_t>(number));
}

// k + bias, for a positive normal x. The addition carries into the exponent from sqrt(2) on.
Val BiasedExponent(Val x) {
  int64_t carry = BitsOfConstant(x, 1) - BitsOfConstant(x, std::numbers::sqrt2 / 2);
  return (Bits(x) + carry) >> x.fraction_bits();
}

// As a float. An integer in the low bits of 2^fraction_bits adds itself to that number, so no
// conversion is needed.
Val Unbiased(Val exponent) {
  double shifter = std::ldexp(1.0, exponent.fraction_bits());
  return FromBits(exponent | BitsOfConstant(exponent, shifter)) -
         (shifter + exponent.exponent_bias());
}

// x = 2^k m.
struct Reduced {
  Val k;
  Val m;
};

// For a positive finite x.
Reduced Reduce(Val x) {
  int shift = x.fraction_bits();
  Val subnormal = x < x.smallest_normal();
  Val normal = Select(subnormal, x * std::ldexp(1.0, shift), x);
  Val exponent = BiasedExponent(normal);
  Val k = Unbiased(exponent);
  return {Select(subnormal, k - shift, k),
          FromBits(Bits(normal) - ((exponent - x.exponent_bias()) << shift))};
}

// k ln 2 + log(1 + f).
Val LogOfReduced(Val k, Val f) {
  return Fma(k, k.Term(kLn2Parts, 0), Fma(f * f, Polynomial(f, kLogPolynomial), f));
}

// `log` where x is positive and finite, and what log(x) must be elsewhere.
Val WithSpecialValues(Val x, Val log) {
  Val not_positive = Select(x == 0, x.Constant(-kInfinity), kNan);
  return Select(x > 0, Select(x < kInfinity, log, x), not_positive);
}

// log(x) with 10 more bits, as many as the largest finite exp multiplies its argument's error by.
// log(m) = 2 atanh(t/2) = t + t^3 (1/12 + t^2 P(t^2)) with t = f / (1 + f/2) and f = m - 1.
DoubleWord PreciseLog(Val x) {
  auto [k, m] = Reduce(x);
  Val f = m - 1;
  Val reciprocal = 1 / Fma(f, 0.5, 1);
  Val quotient = f * reciprocal;
  DoubleWord t = {quotient, Fma(quotient, f * -0.5, f - quotient) * reciprocal};

  DoubleWord square = t * t;
  DoubleWord twelfth = DoubleWordConstant(x, kTwelfthParts);
  Val z = square.high + square.low;
  DoubleWord series =
      OrderedSum(twelfth.high, Fma(z, Polynomial(z, kAtanhPolynomial), twelfth.low));
  DoubleWord log_m = OrderedSum(t, square * t * series);
  auto [high, low] = OrderedSum(DoubleWordConstant(x, kLn2Parts) * k, log_m);
  return {WithSpecialValues(x, high), low};
}

}  // namespace

Val Log(Val x) {
  auto [k, m] = Reduce(x);
  return WithSpecialValues(x, LogOfReduced(k, m - 1));
}

// The rounded 1 + x only chooses k; f = 2^-k x + (2^-k - 1) keeps all the bits of x.
Val Log1p(Val x) {
  Val sum = 1 + x;
  Val exponent = BiasedExponent(sum);
  // 2^(2-k) is a normal number even for the largest k.
  Val scale = FromBits((2 * x.exponent_bias() + 2 - exponent) << x.fraction_bits()) * 0.25;
  Val log = LogOfReduced(Unbiased(exponent), Fma(x, scale, scale - 1));
  return WithSpecialValues(sum, CopySign(log, x));
}

// |x|^y = exp(y log|x|), which is also right for zeros and infinities unless it meets 0 * inf.
Val Pow(Val x, Val y) {
  Val magnitude = Exp(PreciseLog(Abs(x)) * y);
  Val odd = Abs(Fma(Trunc(y * 0.5), -2, y)) == 1;
  Val power = Select(odd, CopySign(magnitude, x), magnitude);
  Val is_complex = (x < 0) & (x > -kInfinity) & (Trunc(y) != y);
  Val is_one = (y == 0) | (x == 1) | ((x == -1) & (Abs(y) == kInfinity));
  return Select(is_one, 1, Select(is_complex, kNan, power));
}

}  // namespace argand::codegen
