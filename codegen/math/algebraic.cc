// hypot and fmod, which need no approximation, only scaling by powers of two.
#include <cmath>
#include <cstdint>

#include "mlir/Dialect/SCF/IR/SCF.h"

#include "codegen/math/functions.h"

namespace argand::codegen {
namespace {

// The largest power of two up to a positive normal x, and zero for a subnormal one.
Val LeadingPowerOfTwo(Val x) { return FromBits(Bits(x) & ~x.fraction_mask()); }

// A positive x, scaled by a power of two into [1, 2).
Val Significand(Val x) {
  Val normal = Select(x < x.smallest_normal(), x * std::ldexp(1.0, x.fraction_bits()), x);
  return FromBits((Bits(normal) & x.fraction_mask()) | Bits(x.Constant(1)));
}

// r mod d, exactly, if the quotient's integer part fits a significand. The rounded quotient is at
// most one too large, and either remainder is representable.
Val ShortRemainder(Val r, Val d) {
  Val remainder = Fma(-Trunc(r / d), d, r);
  return Select(remainder < 0, remainder + d, remainder);
}

}  // namespace

// hypot(x, y) = u hypot(x/u, y/u) for a power of two u near the larger one, with 1/u normal too.
Val Hypot(Val x, Val y) {
  Val abs_x = Abs(x);
  Val abs_y = Abs(y);
  double tiny = x.smallest_normal();
  Val unit = LeadingPowerOfTwo(AtMost(AtLeast(AtLeast(abs_x, abs_y), tiny), 1 / tiny));
  Val inverse = FromBits((int64_t{2} * x.exponent_bias() << x.fraction_bits()) - Bits(unit));
  Val a = x * inverse;
  Val b = y * inverse;
  return Select((abs_x == kInfinity) | (abs_y == kInfinity), kInfinity,
                Sqrt(Fma(a, a, b * b)) * unit);
}

// Long division, a significand's worth of quotient bits at a time: each round reduces modulo
// 2^j |y| for the least j >= 0 that keeps the quotient short. Ordinary arguments need one round.
Val Fmod(Val x, Val y) {
  mlir::ImplicitLocOpBuilder& builder = x.builder();
  Val divisor = Abs(y);
  Val dividend = Select((Abs(x) < kInfinity) & (divisor > 0), Abs(x), kNan);
  Val step = Significand(divisor) * std::ldexp(1.0, -x.fraction_bits());
  auto loop = mlir::scf::WhileOp::create(
      builder, x.type(), dividend.value(),
      [&](mlir::OpBuilder&, mlir::Location, mlir::ValueRange carried) {
        Val r(builder, carried[0]);
        mlir::scf::ConditionOp::create(builder, Any(r >= divisor).value(), carried);
      },
      [&](mlir::OpBuilder&, mlir::Location, mlir::ValueRange carried) {
        Val r(builder, carried[0]);
        Val next = ShortRemainder(r, AtLeast(step * LeadingPowerOfTwo(r), divisor));
        mlir::scf::YieldOp::create(builder, Select(r >= divisor, next, r).value());
      });
  return CopySign({builder, loop.getResult(0)}, x);
}

}  // namespace argand::codegen
