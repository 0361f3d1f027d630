// sin, cos and atan2.
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"
#include "codegen/math/quadrant.h"

namespace argand::codegen {
namespace {

// Negates x where the top bit of the integer `flags` is set.
Val FlipSign(Val x, Val flags) { return FromBits(Bits(x) ^ (flags & Bits(x.Constant(-0.0)))); }

}  // namespace

// With |x| = n pi/2 + r, an odd n swaps sin(r) and cos(r). The sine is negated for n = 2, 3 (mod 4)
// and the cosine for n = 1, 2.
SineAndCosine SinCos(Val x) {
  auto [n, r] = ReduceToQuadrant(Abs(x));
  Val square = r * r;
  Val sin_r = Fma(r * square, Polynomial(square, kSinPolynomial), r);
  Val cos_r = Fma(square, Polynomial(square, kCosPolynomial), 1);
  Val bit0 = n << (x.width() - 1);
  Val bit1 = n << (x.width() - 2);
  Val swap = bit0 < 0;
  return {FlipSign(Select(swap, cos_r, sin_r), bit1 ^ Bits(x)),
          FlipSign(Select(swap, sin_r, cos_r), bit1 ^ bit0)};
}

// Reflects the point into the first octant, where the slope is in [0, 1], and the angle back.
Val Atan2(Val y, Val x) {
  Val abs_x = Abs(x);
  Val abs_y = Abs(y);
  Val steep = abs_y > abs_x;
  Val ratio = Select(steep, abs_x, abs_y) / Select(steep, abs_y, abs_x);
  // C99 reads 0/0 as 0 and inf/inf as 1.
  Val slope = Select(abs_x == abs_y, Select(x == 0, abs_x, 1), ratio);
  Val square = slope * slope;
  Val angle = Fma(slope * square, Polynomial(square, kAtanPolynomial), slope);
  angle = Select(steep, std::numbers::pi / 2 - angle, angle);
  return CopySign(Select(Bits(x) < 0, std::numbers::pi - angle, angle), y);
}

}  // namespace argand::codegen
