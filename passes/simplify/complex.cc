// Identities of parts, conjugates and moduli.
#include "passes/simplify/rules.h"

namespace argand::passes::simplify {
namespace {

// Autodiff puts only a few ops between a modulus and its sign. The bound keeps the search cheap.
constexpr int kFactorSearchDepth = 5;

bool IsReal(mlir::Value value) { return !IsComplex(ir::DTypeOf(value)); }

// Whether `z` is `complex(x, y)`, or a real x converted.
bool IsMadeOfReals(mlir::Value z) {
  auto convert = z.getDefiningOp<ir::ConvertOp>();
  return z.getDefiningOp<ir::ComplexOp>() || (convert && !IsReal(z) && IsReal(convert.getX()));
}

// Part 0 or 1 of a `z` that is made of reals.
Val PartOf(mlir::Value z, unsigned index, Builder& b) {
  mlir::Operation* maker = z.getDefiningOp();
  const DType dtype = RealOf(ir::DTypeOf(z));
  return index < maker->getNumOperands() ? Convert(b(maker->getOperand(index)), dtype)
                                         : b.Full(dtype, {}, 0);
}

Val RealPart(ir::RealOp op, Builder& b) {
  const mlir::Value z = op.getX();
  if (IsReal(z)) return b(z);
  if (auto conj = z.getDefiningOp<ir::ConjOp>()) return Real(b(conj.getX()));
  return IsMadeOfReals(z) ? PartOf(z, 0, b) : Val();
}

Val ImaginaryPart(ir::ImagOp op, Builder& b) {
  const mlir::Value z = op.getX();
  if (IsReal(z)) return b(z).Scalar(0);
  if (auto conj = z.getDefiningOp<ir::ConjOp>()) return -Imag(b(conj.getX()));
  return IsMadeOfReals(z) ? PartOf(z, 1, b) : Val();
}

// The conjugate of a converted x is x - 0i, which lies on the other side of a branch cut.
Val Conjugate(ir::ConjOp op, Builder& b) {
  const mlir::Value z = op.getX();
  if (IsReal(z)) return b(z);
  if (auto conj = z.getDefiningOp<ir::ConjOp>()) return b(conj.getX());
  return IsMadeOfReals(z) ? Complex(PartOf(z, 0, b), -PartOf(z, 1, b)) : Val();
}

// complex(real(z), imag(z)) = z
Val RejoinedParts(ir::ComplexOp op, Builder& b) {
  auto real = op.getLhs().getDefiningOp<ir::RealOp>();
  auto imag = op.getRhs().getDefiningOp<ir::ImagOp>();
  const bool rejoins = real && imag && real.getX() == imag.getX() && !IsReal(real.getX());
  return rejoins ? b(real.getX()) : Val();
}

// |-z| = |conj(z)| = |z|
Val ModulusOfMirrored(ir::AbsOp op, Builder& b) {
  mlir::Operation* mirror = op.getX().getDefiningOp();
  // Negating a u8 wraps around.
  if (!IsInexact(b(op).dtype()) || !isa_and_present<ir::NegOp, ir::ConjOp>(mirror)) return {};
  return Abs(b(mirror->getOperand(0)));
}

// |z| * |z| = real(z)² + imag(z)²
Val SquaredModulus(ir::MulOp op, Builder& b) {
  auto abs = op.getLhs().getDefiningOp<ir::AbsOp>();
  if (!abs || op.getLhs() != op.getRhs()) return {};
  const Val z = b(abs.getX());
  if (IsReal(abs.getX())) return z * z;
  const Val x = Real(z);
  const Val y = Imag(z);
  return x * x + y * y;
}

// The operands in which `op` is linear, with no change of precision.
mlir::ValueRange Factors(mlir::Operation* op) {
  const mlir::ValueRange operands = op->getOperands();
  if (isa<ir::MulOp, ir::NegOp>(op)) return operands;
  const bool doubles = isa<ir::AddOp>(op) && operands[0] == operands[1];
  const bool makes_complex =
      isa<ir::ConvertOp>(op) && ir::DTypeOf(operands[0]) == RealOf(ir::DTypeOf(op->getResult(0)));
  return operands.take_front(doubles || makes_complex || isa<ir::DivOp>(op) ? 1 : 0);
}

// `product` without its factor |z|, or null if it has none.
Val WithoutModulus(mlir::Value product, mlir::Value z, int depth, Builder& b) {
  mlir::Operation* op = product.getDefiningOp();
  if (!op || depth == 0) return {};
  if (isa<ir::AbsOp>(op) && op->getOperand(0) == z) return b(product).Scalar(1);
  for (auto [index, factor] : llvm::enumerate(Factors(op))) {
    const Val rest = WithoutModulus(factor, z, depth - 1, b);
    if (!rest) continue;
    if (isa<ir::AddOp>(op)) return rest + rest;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](mlir::Value x) { return b(x); });
    operands[index] = rest;
    return b.Remake(op, operands);
  }
  return {};
}

// g * |z| * sign(z) = g * z, the gradient of |z|²
Val ModulusTimesSign(ir::MulOp op, Builder& b) {
  for (auto [product, other] : EitherOrder(op)) {
    auto sign = other.getDefiningOp<ir::SignOp>();
    if (!sign) continue;
    if (const Val g = WithoutModulus(product, sign.getX(), kFactorSearchDepth, b)) {
      return g * b(sign.getX());
    }
  }
  return {};
}

}  // namespace

void AddComplexRules(Rules& rules) {
  rules.Add(RealPart, ImaginaryPart, Conjugate, RejoinedParts, ModulusOfMirrored, SquaredModulus,
            ModulusTimesSign);
}

}  // namespace argand::passes::simplify
