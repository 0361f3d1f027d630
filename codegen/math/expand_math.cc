#include "codegen/math/expand_math.h"

#include <optional>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"

#include "codegen/math/functions.h"

namespace argand::codegen {
namespace {

namespace math = mlir::math;

bool HasSupportedType(mlir::Operation* op) {
  if (op->getNumResults() != 1) return false;
  mlir::Type type = op->getResult(0).getType();
  if (auto vector = mlir::dyn_cast<mlir::VectorType>(type)) {
    if (vector.getRank() != 1 || vector.isScalable()) return false;
    type = vector.getElementType();
  }
  return type.isF32() || type.isF64();
}

class Expander {
 public:
  explicit Expander(mlir::ModuleOp module) : builder_(module.getLoc(), module.getContext()) {}

  // Emits what replaces `op` before it, or nothing if `op` stays.
  std::optional<Val> Expand(mlir::Operation* op) {
    builder_.setLoc(op->getLoc());
    builder_.setInsertionPoint(op);
    auto operand = [&](int index) { return Val(builder_, op->getOperand(index)); };
    return llvm::TypeSwitch<mlir::Operation*, std::optional<Val>>(op)
        .Case([&](math::ExpOp) { return Exp(operand(0)); })
        .Case([&](math::ExpM1Op) { return Expm1(operand(0)); })
        .Case([&](math::TanhOp) { return Tanh(operand(0)); })
        .Case([&](math::ErfOp) { return Erf(operand(0)); })
        .Case([&](math::LogOp) { return Log(operand(0)); })
        .Case([&](math::Log1pOp) { return Log1p(operand(0)); })
        .Case([&](math::PowFOp) { return Pow(operand(0), operand(1)); })
        .Case([&](math::SinOp) { return SharedSinCos(op).sin; })
        .Case([&](math::CosOp) { return SharedSinCos(op).cos; })
        .Case([&](math::Atan2Op) { return Atan2(operand(0), operand(1)); })
        .Case([&](mlir::arith::RemFOp) { return Fmod(operand(0), operand(1)); })
        .Default([](mlir::Operation*) { return std::nullopt; });
  }

 private:
  // CSE would not merge two range reductions, since they hold a call.
  SineAndCosine SharedSinCos(mlir::Operation* op) {
    llvm::SmallVector<SineAndCosine, 1>& known = sin_cos_[op->getOperand(0)];
    for (const SineAndCosine& pair : known) {
      if (dominance_.properlyDominates(pair.sin.value(), op)) return pair;
    }
    return known.emplace_back(SinCos({builder_, op->getOperand(0)}));
  }

  mlir::ImplicitLocOpBuilder builder_;
  mlir::DominanceInfo dominance_;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<SineAndCosine, 1>> sin_cos_;
};

}  // namespace

void ExpandMath(mlir::ModuleOp module) {
  module.getContext()
      ->loadDialect<mlir::arith::ArithDialect, mlir::LLVM::LLVMDialect, math::MathDialect,
                    mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  Expander expander(module);
  // Erasing waits, so that no new value takes the address of one that the expander remembers.
  llvm::SmallVector<mlir::Operation*> replaced;
  module.walk([&](mlir::Operation* op) {
    if (!HasSupportedType(op)) return;
    if (std::optional<Val> result = expander.Expand(op)) {
      op->getResult(0).replaceAllUsesWith(result->value());
      replaced.push_back(op);
    }
  });
  for (mlir::Operation* op : replaced) op->erase();
}

}  // namespace argand::codegen
