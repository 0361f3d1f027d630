// Moves transposes and conjugates onto a matmul's operands, where they cost nothing.
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "passes/simplify/rules.h"

namespace argand::passes::simplify {
namespace {

// (A B)ᵀ = Bᵀ Aᵀ, so that the gradient of W in x Wᵀ comes out in W's own layout.
Val TransposedProduct(ir::TransposeOp op, Builder& b) {
  auto matmul = op.getX().getDefiningOp<ir::MatmulOp>();
  if (!matmul || !matmul->hasOneUse() || IsFused(op)) return {};
  const Dims order = op.getOrder();
  if (!mlir::isIdentityPermutation(order.drop_back(2)) || llvm::is_sorted(order)) return {};
  const Val lhs = Transpose(b(matmul.getRhs()));
  return Matmul(lhs, Transpose(b(matmul.getLhs())));
}

// view(conj(z)) = conj(view(z)). The views collapse, and a matmul's operand reads conj(transpose).
Val ViewOfConjugate(ir::Primitive op, Builder& b) {
  if (!isa<ir::ReshapeOp, ir::TransposeOp, ir::SliceOp>(op)) return {};
  auto conj = op->getOperand(0).getDefiningOp<ir::ConjOp>();
  // The view of a splat is a broadcast, which would sink below the conjugate again, without end.
  if (!conj || ir::SplatValue(conj.getX())) return {};
  return Conj(b.Remake(op, {b(conj.getX())}));
}

}  // namespace

void AddMatmulRules(Rules& rules) { rules.Add(TransposedProduct, ViewOfConjugate); }

}  // namespace argand::passes::simplify
