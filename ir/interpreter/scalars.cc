#include "ir/interpreter/scalars.h"

#include <cmath>

#include "ir/ops.h"

namespace argand::ir::interpreter {
namespace {

template <typename... Ops>
bool Is(mlir::OperationName op) {
  return ((op.getTypeID() == mlir::TypeID::get<Ops>()) || ...);
}

// Unsigned arithmetic wraps, where signed overflow would be undefined.
int64_t Add(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }
int64_t Subtract(int64_t a, int64_t b) { return static_cast<uint64_t>(a) - b; }
int64_t Multiply(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * b; }

int64_t Quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? Subtract(0, a) : a / b;
}

int64_t Power(int64_t base, int64_t exponent) {
  if (base == 1 || base == -1) return exponent % 2 == 0 ? 1 : base;
  if (exponent < 0) return 0;
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2, base = Multiply(base, base)) {
    if (exponent % 2 == 1) power = Multiply(power, base);
  }
  return power;
}

ExtendedComplex Extend(C128 z) { return z; }

ExtendedComplex Sign(ExtendedComplex z) { return z == Extended{0} ? 0 : z / std::abs(z); }

ExtendedComplex Expm1(ExtendedComplex z) {
  if (std::abs(z.real()) >= 1) return std::exp(z) - Extended{1};
  const Extended half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

ExtendedComplex Log1p(ExtendedComplex z) {
  if (std::abs(z) >= 0.5) return std::log(z + Extended{1});
  const Extended x = z.real();
  const Extended y = z.imag();
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

// C's cpow goes through the logarithm, which has no finite value at 0.
ExtendedComplex Power(ExtendedComplex base, ExtendedComplex exponent) {
  if (exponent == Extended{0}) return 1;
  if (base == Extended{0} && exponent.real() > 0) return 0;
  return std::pow(base, exponent);
}

}  // namespace

double Maximum(double a, double b) {
  if (std::isunordered(a, b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

double Minimum(double a, double b) { return -Maximum(-a, -b); }

// Narrowing the result to bool turns `add` into `or`.
template <>
ScalarFunction<int64_t> FindScalarFunction(mlir::OperationName op) {
  using T = int64_t;
  if (Is<FloorOp, RoundOp, ConjOp, RealOp>(op)) return [](T x, T) { return x; };
  if (Is<ImagOp>(op)) return [](T, T) { return T{0}; };
  if (Is<NegOp>(op)) return [](T x, T) { return Subtract(0, x); };
  if (Is<AbsOp>(op)) return [](T x, T) { return x < 0 ? Subtract(0, x) : x; };
  if (Is<SignOp>(op)) return [](T x, T) { return std::clamp<T>(x, -1, 1); };
  if (Is<AddOp>(op)) return Add;
  if (Is<SubOp>(op)) return Subtract;
  if (Is<MulOp>(op)) return Multiply;
  if (Is<PowOp>(op)) return Power;
  if (Is<MaxOp>(op)) return [](T a, T b) { return std::max(a, b); };
  if (Is<MinOp>(op)) return [](T a, T b) { return std::min(a, b); };
  if (Is<QuotOp>(op)) return Quotient;
  if (Is<RemOp>(op)) return [](T a, T b) { return Subtract(a, Multiply(Quotient(a, b), b)); };
  if (Is<AndOp>(op)) return [](T a, T b) { return a & b; };
  if (Is<OrOp>(op)) return [](T a, T b) { return a | b; };
  if (Is<XorOp>(op)) return [](T a, T b) { return a ^ b; };
  return nullptr;
}

// What IEEE 754 rounds correctly stays in double: going through Extended would round it twice.
template <>
ScalarFunction<double> FindScalarFunction(mlir::OperationName op) {
  using T = double;
  if (Is<ConjOp, RealOp>(op)) return [](T x, T) { return x; };
  if (Is<ImagOp>(op)) return [](T, T) { return 0.0; };
  if (Is<NegOp>(op)) return [](T x, T) { return -x; };
  if (Is<AbsOp>(op)) return [](T x, T) { return std::abs(x); };
  if (Is<SignOp>(op)) return [](T x, T) -> T { return int{x > 0} - int{x < 0}; };
  if (Is<FloorOp>(op)) return [](T x, T) { return std::floor(x); };
  if (Is<RoundOp>(op)) return [](T x, T) { return std::nearbyint(x); };
  if (Is<SqrtOp>(op)) return [](T x, T) { return std::sqrt(x); };
  if (Is<ExpOp>(op)) return [](T x, T) -> T { return std::exp(Extended{x}); };
  if (Is<Expm1Op>(op)) return [](T x, T) -> T { return std::expm1(Extended{x}); };
  if (Is<LogOp>(op)) return [](T x, T) -> T { return std::log(Extended{x}); };
  if (Is<Log1pOp>(op)) return [](T x, T) -> T { return std::log1p(Extended{x}); };
  if (Is<SinOp>(op)) return [](T x, T) -> T { return std::sin(Extended{x}); };
  if (Is<CosOp>(op)) return [](T x, T) -> T { return std::cos(Extended{x}); };
  if (Is<TanhOp>(op)) return [](T x, T) -> T { return std::tanh(Extended{x}); };
  if (Is<ErfOp>(op)) return [](T x, T) -> T { return std::erf(Extended{x}); };
  if (Is<AddOp>(op)) return [](T a, T b) { return a + b; };
  if (Is<SubOp>(op)) return [](T a, T b) { return a - b; };
  if (Is<MulOp>(op)) return [](T a, T b) { return a * b; };
  if (Is<DivOp>(op)) return [](T a, T b) { return a / b; };
  if (Is<PowOp>(op)) return [](T a, T b) -> T { return std::pow(Extended{a}, Extended{b}); };
  if (Is<MaxOp>(op)) return Maximum;
  if (Is<MinOp>(op)) return Minimum;
  if (Is<Atan2Op>(op)) return [](T a, T b) -> T { return std::atan2(Extended{a}, Extended{b}); };
  if (Is<HypotOp>(op)) return [](T a, T b) -> T { return std::hypot(Extended{a}, Extended{b}); };
  if (Is<CopySignOp>(op)) return [](T a, T b) { return std::copysign(a, b); };
  if (Is<RemOp>(op)) return [](T a, T b) { return std::fmod(a, b); };
  return nullptr;
}

template <>
ScalarFunction<C128> FindScalarFunction(mlir::OperationName op) {
  using T = C128;
  if (Is<ConjOp>(op)) return [](T z, T) { return std::conj(z); };
  if (Is<RealOp>(op)) return [](T z, T) { return T(z.real()); };
  if (Is<ImagOp>(op)) return [](T z, T) { return T(z.imag()); };
  if (Is<NegOp>(op)) return [](T z, T) { return -z; };
  if (Is<AbsOp>(op)) return [](T z, T) { return T(std::abs(Extend(z))); };
  if (Is<SignOp>(op)) return [](T z, T) { return T(Sign(z)); };
  if (Is<SqrtOp>(op)) return [](T z, T) { return T(std::sqrt(Extend(z))); };
  if (Is<ExpOp>(op)) return [](T z, T) { return T(std::exp(Extend(z))); };
  if (Is<Expm1Op>(op)) return [](T z, T) { return T(Expm1(z)); };
  if (Is<LogOp>(op)) return [](T z, T) { return T(std::log(Extend(z))); };
  if (Is<Log1pOp>(op)) return [](T z, T) { return T(Log1p(z)); };
  if (Is<SinOp>(op)) return [](T z, T) { return T(std::sin(Extend(z))); };
  if (Is<CosOp>(op)) return [](T z, T) { return T(std::cos(Extend(z))); };
  if (Is<TanhOp>(op)) return [](T z, T) { return T(std::tanh(Extend(z))); };
  if (Is<AddOp>(op)) return [](T a, T b) { return a + b; };
  if (Is<SubOp>(op)) return [](T a, T b) { return a - b; };
  if (Is<MulOp>(op)) return [](T a, T b) { return T(Extend(a) * Extend(b)); };
  if (Is<DivOp>(op)) return [](T a, T b) { return T(Extend(a) / Extend(b)); };
  if (Is<PowOp>(op)) return [](T a, T b) { return T(Power(Extend(a), Extend(b))); };
  return nullptr;
}

}  // namespace argand::ir::interpreter
