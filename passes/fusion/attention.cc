#include "ir/indexing/attention.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "passes/fusion/special_kernels.h"
#include "passes/rewriting.h"

namespace argand::passes {
namespace {

bool IsGivenOutput(mlir::OpOperand& use) {
  auto gradient = dyn_cast<ir::AttentionOp>(use.getOwner());
  return gradient && !gradient.getGiven().empty() && &use == &gradient.getGivenMutable()[1];
}

// The only use of `value`, not counting the gradients that are given it as attention's output.
mlir::OpOperand* OnlyUse(mlir::Value value) {
  const bool is_output = value.getDefiningOp<ir::AttentionOp>() != nullptr;
  auto uses = llvm::make_filter_range(
      value.getUses(), [&](mlir::OpOperand& use) { return !is_output || !IsGivenOutput(use); });
  return llvm::hasSingleElement(uses) ? &*uses.begin() : nullptr;
}

// Whether the `readers` of `op` could get all its bits back from the result of the step.
bool CanUndo(mlir::OpOperand& step, ir::AttentionOp op, llvm::ArrayRef<mlir::OpOperand*> readers) {
  mlir::Operation* next = step.getOwner();
  const DType dtype = ir::DTypeOf(next->getResult(0));
  return isa<ir::ReshapeOp, ir::TransposeOp, ir::ConvertOp>(next) &&
         (dtype == ir::DTypeOf(op) || dtype >= std::max(ir::DTypeOf(op), DType::kF32)) &&
         llvm::all_of(readers, [&](auto* use) { return next->isBeforeInBlock(use->getOwner()); });
}

mlir::Value Undo(mlir::Value end, ir::AttentionOp op) {
  ir::Builder builder(end.getDefiningOp());
  builder.setInsertionPointAfterValue(end);
  Val x = builder(end);
  for (mlir::Operation* step = end.getDefiningOp(); step != op;
       step = step->getOperand(0).getDefiningOp()) {
    auto transpose = dyn_cast<ir::TransposeOp>(step);
    x = transpose ? Transpose(x, mlir::invertPermutationVector(transpose.getOrder()))
                  : Reshape(x, ir::ShapeOf(step->getOperand(0)));
  }
  return x.value();
}

// A reshape to the same shape stands for a copy that another kernel has to make.
bool IsCopy(mlir::Operation* op) {
  return isa<ir::ReshapeOp>(op) && op->getOperand(0).getType() == op->getResult(0).getType();
}

}  // namespace

mlir::Value IsolateAttention(ir::AttentionOp op) {
  const auto readers = llvm::filter_to_vector(llvm::make_pointer_range(op->getUses()),
                                              [](auto* use) { return IsGivenOutput(*use); });
  // Only the output's own route can bring the gradients' kernel along.
  const auto is_shared = [&](mlir::Value value) { return value != op && !value.hasOneUse(); };
  mlir::Value root = op;
  for (mlir::OpOperand* step = OnlyUse(op); step != nullptr;) {
    if (!ir::CanRoute(*step) || IsCopy(step->getOwner())) break;
    if (!readers.empty() && !CanUndo(*step, op, readers)) break;
    const mlir::Value next = step->getOwner()->getResult(0);
    const llvm::SmallVector<ir::Route> routes = ir::RoutesTo(next, is_shared);
    if (routes.empty()) break;
    if (llvm::all_of(routes, ir::KeepsRows)) root = next;
    step = OnlyUse(next);
  }
  if (!readers.empty()) {
    const mlir::Value output = Undo(root, op);
    for (mlir::OpOperand* reader : readers) reader->set(output);
  }
  return root;
}

llvm::DenseSet<mlir::Value> MasksOf(mlir::Block& block, const Roots& roots) {
  llvm::DenseSet<mlir::Value> masks;
  for (ir::AttentionOp op : block.getOps<ir::AttentionOp>()) {
    const int64_t pairs = ElementCount(ir::ShapeOf(op.getScale()).take_back(2));
    llvm::SmallVector<mlir::Value> pending = {op.getScale(), op.getBias(), op.getFactor()};
    while (!pending.empty()) {
      const mlir::Value value = pending.pop_back_val();
      // Dropout draws for four pairs at a time.
      if (roots.IsSource(value) || 4 * ir::SizeOf(value) < pairs || !masks.insert(value).second)
        continue;
      llvm::append_range(pending, value.getDefiningOp()->getOperands());
    }
  }
  return masks;
}

ir::AttentionOp AttentionAt(mlir::Operation* root, const Roots& roots) {
  const llvm::SmallVector<ir::Route> routes = ir::RoutesTo(root->getResult(0), roots.sources());
  return routes.empty() ? nullptr : routes.front().op;
}

void MergeAttention(Groups& groups, const Roots& roots) {
  llvm::SmallVector<std::pair<ir::AttentionOp, const Root*>> kernels;
  for (const Root& root : groups.roots()) {
    if (root.group->schedule != ir::Schedule::kAttention) continue;
    const ir::AttentionOp op = AttentionAt(root.op, roots);
    const auto* sibling =
        llvm::find_if(kernels, [&](const auto& kernel) { return AreSiblings(kernel.first, op); });
    // Siblings read the same values and not each other, so no kernel can come between them.
    if (sibling == kernels.end()) {
      kernels.emplace_back(op, &root);
    } else {
      groups.Merge(*sibling->second->group, *root.group);
    }
  }
}

}  // namespace argand::passes
