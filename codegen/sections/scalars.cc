#include "codegen/sections/scalars.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include "codegen/math/functions.h"
#include "codegen/values/control_flow.h"
#include "ir/promotion.h"

namespace argand::codegen {
namespace {

namespace math = mlir::math;

bool IsUnsigned(DType dtype) { return dtype == DType::kBool || dtype == DType::kU8; }

Val Less(Val a, Val b, DType dtype) { return IsUnsigned(dtype) ? LessUnsigned(a, b) : a < b; }

Val Compare(ir::Comparison comparison, Val a, Val b, DType dtype) {
  switch (comparison) {
    case ir::Comparison::kEq:
      return a == b;
    case ir::Comparison::kNe:
      return a != b;
    case ir::Comparison::kLt:
      return Less(a, b, dtype);
    case ir::Comparison::kGt:
      return Less(b, a, dtype);
    case ir::Comparison::kLe:
      return IsFloat(dtype) ? a <= b : Less(b, a, dtype) ^ -1;
    case ir::Comparison::kGe:
      return Compare(ir::Comparison::kLe, b, a, dtype);
  }
}

Val Add(Val a, Val b, DType dtype) { return dtype == DType::kBool ? a | b : a + b; }

Val Maximum(Val a, Val b, DType dtype) {
  return IsFloat(dtype) ? Emit<arith::MaximumFOp>(a, b) : Select(Less(a, b, dtype), b, a);
}

Val Minimum(Val a, Val b, DType dtype) {
  return IsFloat(dtype) ? Emit<arith::MinimumFOp>(a, b) : Select(Less(a, b, dtype), a, b);
}

// The hardware traps on a divisor of 0, and on the least integer over -1.
Val Quotient(Val a, Val b, DType dtype) {
  if (IsUnsigned(dtype)) {
    return Select(b == 0, 0, Emit<arith::DivUIOp>(a, Select(b == 0, -1, b)));
  }
  const Val is_special = (b == 0) | (b == -1);
  return Select(is_special, a * b, Emit<arith::DivSIOp>(a, Select(is_special, 1, b)));
}

Val IntegerPower(Val base, Val exponent, DType dtype) {
  const Val zero = ZeroOf(base.builder(), DType::kI32);
  const Val power =
      For(zero, exponent.width(), 1, {base.IntegerConstant(1), base, exponent},
          [](Val, const Vals& carried) -> Vals {
            const Val product = carried[0], square = carried[1], bits = carried[2];
            return {Select((bits & 1) != 0, product * square, product), square * square, bits >> 1};
          })[0];
  if (IsUnsigned(dtype)) return power;
  return Select((exponent < 0) & (base != 1) & (base != -1), 0, power);
}

Val Sign(Val x, DType dtype) {
  if (dtype == DType::kBool) return x;
  const Val zero = Operand(0).Like(x);
  return Select(Less(zero, x, dtype), 1, Select(Less(x, zero, dtype), -1, zero));
}

// Saturates, where LLVM's conversion would give poison.
Val FloatToI64(Val x) {
  const Val truncated =
      Cast<arith::FPToSIOp>(Select(Abs(x) < 0x1p63, x, 0), x.builder().getI64Type());
  return Select(x >= 0x1p63, INT64_MAX, Select(x <= -0x1p63, INT64_MIN, truncated));
}

// Each word sits in the low half of an i64, and what gathers in the high half is ignored.
Val Philox(Val key, Val stream, Val position, bool upper) {
  constexpr int64_t kWord = 0xffffffff;
  std::array words = {position, position >> 32, stream, stream >> 32};
  for (int64_t round = 0; round < 10; ++round) {
    const Val first = (words[0] & kWord) * 0xD2511F53;
    const Val second = (words[2] & kWord) * 0xCD9E8D57;
    words = {second >> 32 ^ words[1] ^ (key + round * 0x9E3779B9), second,
             first >> 32 ^ words[3] ^ ((key >> 32) + round * 0xBB67AE85), first};
  }
  return words[upper ? 3 : 1] << 32 | (words[upper ? 2 : 0] & kWord);
}

Val Unrounded(mlir::Operation* op, Val x, Val y, DType dtype) {
  const bool is_float = IsFloat(dtype);
  return llvm::TypeSwitch<mlir::Operation*, Val>(op)
      .Case<ir::ConjOp, ir::RealOp>([&](auto) { return x; })
      .Case([&](ir::ImagOp) { return Operand(0).Like(x); })
      .Case([&](ir::NegOp) { return is_float ? -x : 0 - x; })
      .Case([&](ir::AbsOp) {
        return is_float ? Abs(x) : IsUnsigned(dtype) ? x : Select(x < 0, 0 - x, x);
      })
      .Case([&](ir::SignOp) { return Sign(x, dtype); })
      .Case([&](ir::FloorOp) { return is_float ? Emit<math::FloorOp>(x) : x; })
      .Case([&](ir::RoundOp) { return is_float ? Emit<math::RoundEvenOp>(x) : x; })
      .Case([&](ir::SqrtOp) { return Sqrt(x); })
      .Case([&](ir::ExpOp) { return Emit<math::ExpOp>(x); })
      .Case([&](ir::Expm1Op) { return Emit<math::ExpM1Op>(x); })
      .Case([&](ir::LogOp) { return Emit<math::LogOp>(x); })
      .Case([&](ir::Log1pOp) { return Emit<math::Log1pOp>(x); })
      .Case([&](ir::SinOp) { return Emit<math::SinOp>(x); })
      .Case([&](ir::CosOp) { return Emit<math::CosOp>(x); })
      .Case([&](ir::TanhOp) { return Emit<math::TanhOp>(x); })
      .Case([&](ir::ErfOp) { return Emit<math::ErfOp>(x); })
      .Case([&](ir::AddOp) { return Add(x, y, dtype); })
      .Case([&](ir::SubOp) { return x - y; })
      .Case([&](ir::MulOp) { return x * y; })
      .Case([&](ir::DivOp) { return x / y; })
      .Case([&](ir::PowOp) {
        return is_float ? Emit<math::PowFOp>(x, y) : IntegerPower(x, y, dtype);
      })
      .Case([&](ir::MaxOp) { return Maximum(x, y, dtype); })
      .Case([&](ir::MinOp) { return Minimum(x, y, dtype); })
      .Case([&](ir::Atan2Op) { return Emit<math::Atan2Op>(x, y); })
      .Case([&](ir::HypotOp) { return Hypot(x, y); })
      .Case([&](ir::CopySignOp) { return CopySign(x, y); })
      .Case([&](ir::QuotOp) { return Quotient(x, y, dtype); })
      .Case([&](ir::RemOp) {
        return is_float ? Emit<arith::RemFOp>(x, y) : x - Quotient(x, y, dtype) * y;
      })
      .Case([&](ir::AndOp) { return x & y; })
      .Case([&](ir::OrOp) { return x | y; })
      .Case([&](ir::XorOp) { return x ^ y; })
      .Case([&](ir::CompareOp compare) { return Compare(compare.getComparison(), x, y, dtype); })
      .Case([&](ir::CheckIndexOp check) { return Select(IsOutOfRange(check, x), 0, x); })
      .DefaultUnreachable("a pointwise op has no scalar code");
}

}  // namespace

mlir::Type RegisterType(mlir::Builder& builder, DType dtype) {
  if (IsFloat(dtype)) return dtype == DType::kF64 ? builder.getF64Type() : builder.getF32Type();
  return builder.getIntegerType(dtype == DType::kBool ? 1 : 8 * ByteSize(dtype));
}

mlir::Type MemoryType(mlir::Builder& builder, DType dtype) {
  return ByteSize(dtype) < 4 ? builder.getIntegerType(8 * ByteSize(dtype))
                             : RegisterType(builder, RealOf(dtype));
}

Val FromMemory(Val stored, DType dtype) {
  mlir::Builder& builder = stored.builder();
  if (dtype == DType::kBool) return stored != 0;
  if (dtype == DType::kBF16)
    return FromBits(Cast<arith::ExtUIOp>(stored, builder.getI32Type()) << 16);
  if (dtype != DType::kF16) return stored;
  return Cast<arith::ExtFOp>(Cast<arith::BitcastOp>(stored, builder.getF16Type()),
                             builder.getF32Type());
}

Val ToMemory(Val x, DType dtype) {
  mlir::Builder& builder = x.builder();
  const mlir::Type stored = MemoryType(builder, dtype);
  if (dtype == DType::kBool) return Cast<arith::ExtUIOp>(x, stored);
  if (dtype == DType::kF16) {
    return Cast<arith::BitcastOp>(Cast<arith::TruncFOp>(x, builder.getF16Type()), stored);
  }
  if (dtype != DType::kBF16) return x;
  // To nearest even, by hand: on most CPUs LLVM would call a library for each lane.
  const Val rounded = (Bits(x) + 0x7fff + (Bits(x) >> 16 & 1)) >> 16;
  return Cast<arith::TruncIOp>(Select(x != x, 0x7fc0, rounded), stored);
}

Val EmitConstant(mlir::ImplicitLocOpBuilder& builder, const Array& number, int part) {
  const mlir::Type type = RegisterType(builder, RealOf(number.dtype()));
  const double real = part == 0 ? number.at(0).real() : number.at(0).imag();
  mlir::TypedAttr value;
  if (IsInexact(number.dtype())) {
    value = builder.getFloatAttr(type, real);
  } else {
    const bool is_long = number.dtype() == DType::kI64;
    const int64_t integer = is_long ? number.values<int64_t>()[0] : static_cast<int64_t>(real);
    value =
        builder.getIntegerAttr(type, llvm::APInt(64, integer).trunc(type.getIntOrFloatBitWidth()));
  }
  return ConstantOf(builder, value);
}

Val EmitPointwise(mlir::Operation* op, llvm::ArrayRef<Val> operands) {
  const DType dtype = ir::DTypeOf(op->getOperand(0));
  const DType result = ir::DTypeOf(op->getResult(0));
  if (isa<ir::SelectOp>(op)) return Select(operands[0], operands[1], operands[2]);
  if (auto philox = dyn_cast<ir::PhiloxOp>(op))
    return Philox(operands[0], operands[1], operands[2], philox.getUpper());
  if (isa<ir::ConvertOp>(op)) return Convert(operands[0], dtype, result);
  return RoundTo(result, Unrounded(op, operands.front(), operands.back(), dtype));
}

Val IsOutOfRange(ir::CheckIndexOp op, Val x) {
  const Val wide = Convert(x, ir::DTypeOf(op.getX()), DType::kI64);
  return (wide < 0) | (wide >= op.getBound());
}

Val Convert(Val x, DType from, DType to) {
  if (from == to) return x;
  if (to == DType::kBool) return x != 0;
  const mlir::Type type = RegisterType(x.builder(), to);
  const int width = type.getIntOrFloatBitWidth();
  if (IsFloat(to)) {
    if (!IsFloat(from)) {
      x = IsUnsigned(from) ? Cast<arith::UIToFPOp>(x, type) : Cast<arith::SIToFPOp>(x, type);
    } else if (x.width() != width) {
      x = x.width() < width ? Cast<arith::ExtFOp>(x, type) : Cast<arith::TruncFOp>(x, type);
    }
    return RoundTo(to, x);
  }
  if (IsFloat(from)) return Convert(FloatToI64(x), DType::kI64, to);
  if (x.width() > width) return Cast<arith::TruncIOp>(x, type);
  return IsUnsigned(from) ? Cast<arith::ExtUIOp>(x, type) : Cast<arith::ExtSIOp>(x, type);
}

Val RoundTo(DType dtype, Val x) {
  return ir::Is16BitFloat(dtype) ? FromMemory(ToMemory(x, dtype), dtype) : x;
}

ir::Reduction ReductionOf(mlir::Operation* op) {
  auto reduce = dyn_cast<ir::ReduceOp>(op);
  return reduce ? reduce.getReduction() : cast<ir::ScatterOp>(op).getReduction();
}

Val Identity(mlir::ImplicitLocOpBuilder& builder, mlir::Operation* op) {
  using Kind = arith::AtomicRMWKind;
  const DType dtype = ir::DTypeOf(op->getResult(0));
  const auto by_dtype = [&](Kind on_floats, Kind on_signed, Kind on_unsigned) {
    const Kind kind = IsFloat(dtype) ? on_floats : IsUnsigned(dtype) ? on_unsigned : on_signed;
    return Val(builder, arith::getIdentityValue(kind, RegisterType(builder, dtype), builder,
                                                builder.getLoc()));
  };
  switch (ReductionOf(op)) {
    case ir::Reduction::kSum:
      return by_dtype(Kind::addf, Kind::addi, Kind::addi);
    case ir::Reduction::kProd:
      return by_dtype(Kind::mulf, Kind::muli, Kind::muli);
    case ir::Reduction::kMax:
      return by_dtype(Kind::maximumf, Kind::maxs, Kind::maxu);
    case ir::Reduction::kMin:
      return by_dtype(Kind::minimumf, Kind::mins, Kind::minu);
  }
}

Val Combine(mlir::Operation* op, Val a, Val b) {
  const DType dtype = ir::DTypeOf(op->getResult(0));
  switch (ReductionOf(op)) {
    case ir::Reduction::kSum:
      return Add(a, b, dtype);
    case ir::Reduction::kProd:
      return a * b;
    case ir::Reduction::kMax:
      return Maximum(a, b, dtype);
    case ir::Reduction::kMin:
      return Minimum(a, b, dtype);
  }
}

}  // namespace argand::codegen
