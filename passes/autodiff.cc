// The backward walk of reverse-mode differentiation. The rules are in gradient_rules.cc.
#include "ir/builder.h"
#include "passes/gradient_rules.h"
#include "passes/passes.h"

namespace argand::passes {

#define GEN_PASS_DEF_AUTODIFF
#include "passes/passes.h.inc"

namespace {

using ir::Val;

// Gives a rule's result the type of `operand`, by undoing its broadcast and its conversion.
Val FitTo(mlir::Value operand, Val g) {
  const DType dtype = ir::DTypeOf(operand);
  const ir::Dims shape = ir::ShapeOf(operand);
  const int64_t added = g.rank() - std::ssize(shape);
  llvm::SmallVector<int64_t> repeated;
  for (auto [axis, size] : llvm::enumerate(g.shape())) {
    if (size != (axis < added ? 1 : shape[axis - added])) repeated.push_back(axis);
  }
  return Convert(Reshape(Sum(IsComplex(dtype) ? g : Real(g), repeated), shape), dtype);
}

// Expands one `grad`, in time linear in the number of ops before it.
class BackwardWalk {
 public:
  explicit BackwardWalk(ir::GradOp grad) : grad_(grad), builder_(grad) {}

  mlir::LogicalResult Run() {
    const std::vector<mlir::Operation*> ops = FindDependentOps();
    if (dependent_.contains(grad_.getY())) {
      Accumulate(grad_.getY(), builder_(grad_.getSeed()));
    }
    for (mlir::Operation* op : llvm::reverse(ops)) {
      if (failed(Propagate(op))) return mlir::failure();
    }
    builder_.setLoc(grad_.getLoc());
    for (auto [result, x] : llvm::zip_equal(grad_.getGradients(), grad_.getXs())) {
      Replace(result, gradients_.lookup(x));
    }
    grad_.erase();
    return mlir::success();
  }

 private:
  bool NeedsGradient(mlir::OpOperand& operand) const {
    return dependent_.contains(operand.get()) && PassesGradient(operand);
  }

  // The ops that depend on an x, in program order.
  std::vector<mlir::Operation*> FindDependentOps() {
    dependent_.insert_range(grad_.getXs());
    std::vector<mlir::Operation*> ops;
    for (mlir::Operation& op : llvm::make_range(grad_->getBlock()->begin(), grad_->getIterator())) {
      if (llvm::any_of(op.getOpOperands(), [&](auto& operand) { return NeedsGradient(operand); })) {
        dependent_.insert_range(op.getResults());
        ops.push_back(&op);
      }
    }
    return ops;
  }

  void Accumulate(mlir::Value value, Val gradient) {
    gradient = FitTo(value, gradient);
    Val& total = gradients_[value];
    total = total ? total + gradient : gradient;
  }

  // An op that no gradient has reached is not on a path to y.
  mlir::LogicalResult Propagate(mlir::Operation* op) {
    Val g;
    for (mlir::Value result : op->getResults()) g = gradients_.lookup_or(result, g);
    if (!g) return mlir::success();

    llvm::SmallVector<unsigned> wanted;
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (NeedsGradient(operand)) wanted.push_back(operand.getOperandNumber());
    }
    builder_.setLoc(op->getLoc());
    const auto gradients = OperandGradients(op, g, wanted);
    if (failed(gradients)) return mlir::failure();
    for (auto [index, gradient] : llvm::zip_equal(wanted, *gradients)) {
      Accumulate(op->getOperand(index), gradient);
    }
    return mlir::success();
  }

  void Replace(mlir::Value result, Val gradient) {
    if (!gradient) gradient = builder_.Full(ir::DTypeOf(result), ir::ShapeOf(result), 0);
    // The same value can be the seed, or another gradient. A later `grad` must not see those uses.
    if (IsDifferentiatedBy(result)) gradient = builder_.Make<ir::ConvertOp>({gradient});
    result.replaceAllUsesWith(gradient.value());
  }

  ir::GradOp grad_;
  ir::Builder builder_;
  llvm::DenseSet<mlir::Value> dependent_;
  llvm::DenseMap<mlir::Value, Val> gradients_;
};

struct Autodiff : impl::AutodiffBase<Autodiff> {
  // In program order, a `grad` finds only primitives before it, so gradients nest to any order.
  void runOnOperation() override {
    const mlir::WalkResult walk = getOperation().walk(
        [](ir::GradOp grad) -> mlir::WalkResult { return BackwardWalk(grad).Run(); });
    if (walk.wasInterrupted()) return signalPassFailure();
    getOperation().walk([](ir::StopGradientOp stop) {
      stop.replaceAllUsesWith(stop.getX());
      stop.erase();
    });
  }
};

}  // namespace
}  // namespace argand::passes
