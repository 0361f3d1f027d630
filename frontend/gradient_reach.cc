#include "frontend/gradient_reach.h"

#include "frontend/graph.h"

namespace argand::frontend {
namespace {

using Values = llvm::SmallVector<mlir::Value>;

bool IsDifferentiable(mlir::OpOperand& operand) {
  return !isa<ir::StopGradientOp>(operand.getOwner()) && IsInexact(ir::DTypeOf(operand.get()));
}

// Whether the op's gradient rule reads none of its floats.
bool IsLinear(mlir::Operation* op) {
  if (auto reduce = dyn_cast<ir::ReduceOp>(op)) return reduce.getReduction() == ir::Reduction::kSum;
  if (auto scatter = dyn_cast<ir::ScatterOp>(op)) {
    return scatter.getReduction() == ir::Reduction::kSum;
  }
  return op->hasTrait<ir::View>() ||
         isa<ir::AddOp, ir::SubOp, ir::NegOp, ir::ConjOp, ir::RealOp, ir::ImagOp, ir::ComplexOp,
             ir::ConvertOp, ir::SelectOp, ir::GatherOp, ir::FftOp>(op);
}

class Reach {
 public:
  llvm::DenseSet<mlir::Value> From(mlir::Value y) {
    llvm::DenseSet<mlir::Value> found;
    Values pending = {y};
    while (!pending.empty()) {
      const mlir::Value value = pending.pop_back_val();
      if (!found.insert(value).second || !value.getDefiningOp()) continue;
      pending.append(Sources(value.getDefiningOp()));
    }
    return found;
  }

 private:
  // The values that `op` passes a gradient to.
  Values Sources(mlir::Operation* op) {
    if (auto custom = dyn_cast<ir::CustomGradientOp>(op)) return custom.getXs();
    if (auto grad = dyn_cast<ir::GradOp>(op)) {
      if (!read_by_.contains(grad)) read_by_.try_emplace(grad, ReadBy(grad));
      return read_by_.at(grad);
    }
    Values sources;
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (IsDifferentiable(operand)) sources.push_back(operand.get());
    }
    return sources;
  }

  // The seed, and what the rules read on the way from y to the xs. A bias that is only added to y
  // is not among them.
  Values ReadBy(ir::GradOp grad) {
    const llvm::DenseSet<mlir::Value> reached = From(grad.getY());
    llvm::DenseSet<mlir::Value> dependent(llvm::from_range, grad.getXs());
    const auto is_reached = [&](mlir::Value value) { return reached.contains(value); };
    const auto is_dependent = [&](mlir::Value value) { return dependent.contains(value); };
    llvm::SetVector<mlir::Value> read;
    read.insert(grad.getSeed());
    for (mlir::Operation& op : llvm::make_range(grad->getBlock()->begin(), grad->getIterator())) {
      if (llvm::none_of(op.getResults(), is_reached)) continue;
      const Values sources = Sources(&op);
      if (llvm::none_of(sources, is_dependent)) continue;
      dependent.insert_range(op.getResults());
      if (isa<ir::CustomGradientOp>(op)) {
        read.insert_range(Ancestors(Values(op.getResults()), IsDifferentiable));
      } else if (isa<ir::MulOp, ir::MatmulOp, ir::ConvolutionOp>(op)) {
        for (const unsigned side : {0, 1}) {
          if (is_dependent(op.getOperand(side))) read.insert(op.getOperand(1 - side));
        }
      } else if (!IsLinear(&op)) {
        read.insert_range(sources);
      }
    }
    read.remove_if([&](mlir::Value value) {
      return !IsInexact(ir::DTypeOf(value)) || value.getParentBlock() != grad->getBlock();
    });
    return Values(read.getArrayRef());
  }

  llvm::DenseMap<mlir::Operation*, Values> read_by_;
};

}  // namespace

llvm::DenseSet<mlir::Value> ReachedByGradient(mlir::Value y) { return Reach().From(y); }

}  // namespace argand::frontend
