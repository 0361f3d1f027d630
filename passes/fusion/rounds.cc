#include "passes/fusion/rounds.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ir/checkpoints.h"
#include "ir/collectives.h"
#include "ir/indexing/matrix_view.h"
#include "ir/ops.h"

namespace argand::passes {
namespace {

// The op whose result `value` is a view of. Null for what takes no room in the arena.
mlir::Operation* MakerOf(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (op != nullptr && ir::IsStridedView(op)) op = op->getOperand(0).getDefiningOp();
  return op != nullptr && op->getNumOperands() > 0 ? op : nullptr;
}

// A kernel that joined work from both sides of a bucket would have to run before it and after it.
bool FollowsCollective(mlir::Operation& op, int64_t round) {
  if (!ir::IsCollective(&op)) return ir::IsCollective(op.getPrevNode());
  mlir::Operation* maker = op.getOperand(0).getDefiningOp();
  return ir::IsCollective(maker) && ir::RoundOf(maker) == round;
}

}  // namespace

llvm::DenseSet<mlir::Value> DivideIntoRounds(mlir::func::FuncOp entry) {
  int64_t round = 0;
  bool at_border = false;
  for (mlir::Operation& op : entry.front().without_terminator()) {
    auto recompute = dyn_cast<ir::RecomputeOp>(op);
    if (recompute) recompute.replaceAllUsesWith(recompute.getX());
    if ((recompute && !at_border) || FollowsCollective(op, round)) ++round;
    at_border = recompute != nullptr;
    op.removeDiscardableAttr(ir::kRoundAttr);
    ir::SetRound(&op, round);
  }
  llvm::DenseSet<mlir::Value> crossing;
  if (round == 0) return crossing;

  llvm::DenseMap<mlir::Operation*, int64_t> last_read;
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(entry.front()))) {
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (mlir::Value operand : op.getOperands()) {
      if (mlir::Operation* maker = MakerOf(operand)) {
        last_read[maker] = std::max(last_read[maker], ir::RoundOf(&op));
      }
    }
  }
  for (const auto& [op, last] : last_read) {
    const auto is_kept_anyway = [&](mlir::Value operand) {
      mlir::Operation* maker = MakerOf(operand);
      return maker == nullptr || last_read.lookup(maker) >= last;
    };
    if (last > ir::RoundOf(op) && !llvm::all_of(op->getOperands(), is_kept_anyway)) {
      crossing.insert(op->getResult(0));
    }
  }
  return crossing;
}

}  // namespace argand::passes
