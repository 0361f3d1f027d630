#include "ir/checkpoints.h"

#include "mlir/Transforms/RegionUtils.h"

#include "ir/gradient_flow.h"
#include "ir/required_checks.h"
#include "passes/autodiff/backward.h"

namespace argand::passes {
namespace {

// A `grad` tells values apart by their identity, so those that it may ask about have no copy.
bool MustBeKept(mlir::Operation* op) {
  return llvm::any_of(op->getResults(), ir::IsDifferentiatedBy) || ir::HasOp<ir::GradOp>(op);
}

}  // namespace

Checkpoints::Checkpoints(mlir::Operation* end) {
  llvm::SmallVector<Checkpoint*> open;
  // Passes add ops with no attribute. They belong where their neighbours on both sides do.
  llvm::SmallVector<mlir::Operation*> pending;
  const auto add_pending = [&] {
    for (mlir::Operation* op : std::exchange(pending, {})) {
      for (Checkpoint* checkpoint : open) checkpoint->ops.push_back(op);
      if (!open.empty()) innermost_[op] = open.back();
    }
  };
  for (mlir::Operation& op : llvm::make_range(end->getBlock()->begin(), end->getIterator())) {
    const auto names = llvm::filter_to_vector(ir::CheckpointsOf(&op), [&](mlir::Attribute name) {
      return !llvm::is_contained(ir::CheckpointsOf(end), name);
    });
    if (names.empty()) {
      pending.push_back(&op);
      continue;
    }
    size_t shared = 0;
    while (shared < std::min(open.size(), names.size()) && open[shared]->name == names[shared]) {
      ++shared;
    }
    open.truncate(shared);
    add_pending();
    for (mlir::Attribute name : llvm::drop_begin(names, shared)) {
      Checkpoint* parent = open.empty() ? nullptr : open.back();
      open.push_back(&checkpoints_.emplace_back(Checkpoint{name, parent}));
    }
    pending.push_back(&op);
    add_pending();
  }
}

mlir::Operation* Checkpoints::ForRule(mlir::Operation* op, Val g) {
  Checkpoint* checkpoint = innermost_.lookup(op);
  if (checkpoint == nullptr) return op;
  Copy(*checkpoint, g);
  return checkpoint->copies.lookupOrDefault(op);
}

// An inner checkpoint starts from the outer one's copy, of which little else is then needed.
void Checkpoints::Copy(Checkpoint& checkpoint, Val after) {
  if (std::exchange(checkpoint.is_copied, true)) return;
  if (checkpoint.parent != nullptr) Copy(*checkpoint.parent, after);

  llvm::SetVector<mlir::Operation*> ops;
  llvm::SetVector<mlir::Value> read;
  for (mlir::Operation* op : checkpoint.ops) {
    if (MustBeKept(op)) continue;
    ops.insert(op);
    read.insert_range(op->getOperands());
    mlir::getUsedValuesDefinedAbove(op->getRegions(), read);
  }
  ir::Builder& builder = after.builder();
  for (const mlir::Value value : read) {
    if (ops.contains(value.getDefiningOp()) || ir::SplatValue(value)) continue;
    const mlir::Value source =
        checkpoint.parent ? checkpoint.parent->copies.lookupOrDefault(value) : value;
    checkpoint.copies.map(value, builder.Make<ir::RecomputeOp>({builder(source), after}).value());
  }
  for (mlir::Operation* op : ops) {
    mlir::Operation* copy = builder.clone(*op, checkpoint.copies);
    copy->removeDiscardableAttr(ir::kCheckpointsAttr);
    copy->removeDiscardableAttr(ir::kRequiredAttr);
  }
}

}  // namespace argand::passes
