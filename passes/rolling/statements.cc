#include "passes/rolling/statements.h"

#include <bit>

#include "ir/checkpoints.h"
#include "ir/collectives.h"
#include "ir/gradient_flow.h"
#include "ir/required_checks.h"

namespace argand::passes {
namespace {

// For each value, a bit for each `grad` that passes through it, counted modulo 64. A loop sends a
// gradient through a statement on all its trips or on none, and the zeros of a trip that is only
// logged could meet a NaN or an infinite slope. So such a trip must differ from the others.
using Reach = llvm::DenseMap<mlir::Value, uint64_t>;

Reach ReachOfGradients(mlir::Block& block) {
  Reach reach;
  if (!isa<mlir::func::FuncOp>(block.getParentOp())) {
    for (mlir::Value y : ir::YieldedBy(block)) reach[y] = 1;
  }
  uint64_t bit = 1;
  for (mlir::Operation& op : llvm::reverse(block)) {
    uint64_t bits = 0;
    for (mlir::Value y : op.getResults()) bits |= reach.lookup(y);
    if (auto grad = dyn_cast<ir::GradOp>(op)) {
      bit = std::rotl(bit, 1);
      reach[grad.getY()] |= bits | bit;
      reach[grad.getSeed()] |= bits;
    } else if (bits != 0) {
      for (mlir::OpOperand& x : op.getOpOperands()) {
        if (ir::FlowTo(x) == ir::Flow::kGradient) reach[x.get()] |= bits;
      }
    }
  }
  return reach;
}

// Of the op and its regions, without their operands. LLVM's own hashes may differ from run to run,
// which changes nothing here but the rare collision that AreAlike then finds.
uint64_t SignatureOf(mlir::Operation* op, const Reach& reach) {
  llvm::hash_code hash = llvm::hash_combine(ir::CheckpointsOf(op).size(), ir::IsRequired(op));
  for (mlir::Value y : op->getResults()) hash = llvm::hash_combine(hash, reach.lookup(y));
  op->walk([&](mlir::Operation* part) {
    hash = llvm::hash_combine(hash, part->getName(), part->hashProperties(), part->getNumOperands(),
                              mlir::TypeRange(part->getResultTypes()));
  });
  return hash;
}

}  // namespace

Slots SlotsOf(mlir::Operation* op) {
  Slots slots(llvm::make_pointer_range(op->getOpOperands()));
  if (!isa<ir::CustomGradientOp>(op)) return slots;
  op->getRegion(0).walk([&](mlir::Operation* part) {
    for (mlir::OpOperand& use : part->getOpOperands()) {
      if (!op->isAncestor(use.get().getParentRegion()->getParentOp())) slots.push_back(&use);
    }
  });
  return slots;
}

bool AreAlike(mlir::Operation* a, mlir::Operation* b) {
  if (a->getName() != b->getName() || a->getNumOperands() != b->getNumOperands() ||
      !llvm::equal(a->getResultTypes(), b->getResultTypes()) ||
      !a->getName().compareOpProperties(a->getPropertiesStorage(), b->getPropertiesStorage())) {
    return false;
  }
  if (a->getNumRegions() == 0) return true;
  llvm::DenseMap<mlir::Value, mlir::Value> partners;
  const auto correspond = [&](mlir::Value x, mlir::Value y) {
    return mlir::success(x.getParentBlock() == a->getBlock() ? y.getParentBlock() == b->getBlock()
                                                             : partners.lookup(x) == y);
  };
  using Equivalence = mlir::OperationEquivalence;
  return Equivalence::isEquivalentTo(
      a, b, correspond, [&](mlir::Value x, mlir::Value y) { partners[x] = y; },
      Equivalence::IgnoreLocations | Equivalence::IgnoreDiscardableAttrs);
}

mlir::Operation* ViewThatMakes(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  const bool is_view =
      isa_and_present<ir::ReshapeOp, ir::BroadcastOp, ir::TransposeOp, ir::SliceOp,
                      ir::StopGradientOp>(op) ||
      (isa_and_present<ir::ConvertOp>(op) && op->getOperand(0).getType() == value.getType());
  return is_view ? op : nullptr;
}

bool MustRunOnce(mlir::Operation* op) {
  const auto is_single = [&](mlir::Operation* part) {
    return mlir::WalkResult(
        mlir::failure(ir::IsCollective(part) || (part != op && ir::IsRequired(part))));
  };
  return isa<ir::GradOp>(op) || op->walk(is_single).wasInterrupted();
}

Statements::Statements(mlir::Block& block) {
  // This bounds the time that following the views of an operand takes.
  constexpr int kMostViews = 12;
  // A `grad` tells these apart from all other values.
  llvm::DenseSet<mlir::Value> xs;
  block.walk([&](ir::GradOp grad) { xs.insert_range(grad.getXs()); });
  const Reach reach = ReachOfGradients(block);
  llvm::DenseMap<mlir::Value, int> depths;
  for (mlir::Operation& op : block.without_terminator()) {
    const bool is_single =
        llvm::any_of(op.getResults(), [&](mlir::Value y) { return xs.contains(y); }) ||
        MustRunOnce(&op) || ir::IsResident(&op) || op.getNumResults() == 0;
    if (!is_single && isa<ir::ConstantOp, ir::IotaOp>(op)) continue;
    if (!is_single && ViewThatMakes(op.getResult(0))) {
      if (const int depth = depths.lookup(op.getOperand(0)) + 1; depth <= kMostViews) {
        depths[op.getResult(0)] = depth;
        continue;
      }
    }
    positions_[&op] = size();
    signatures_.push_back(is_single ? size() : SignatureOf(&op, reach));
    ops_.push_back(&op);
  }
}

mlir::Operation* Statements::ViewOf(mlir::Value value) const {
  mlir::Operation* view = ViewThatMakes(value);
  return view != nullptr && !positions_.contains(view) ? view : nullptr;
}

mlir::Value Statements::BaseOf(mlir::Value value) const {
  while (mlir::Operation* view = ViewOf(value)) value = view->getOperand(0);
  return value;
}

bool Statements::IsLiteral(mlir::Value value) const {
  mlir::Operation* op = value.getDefiningOp();
  return isa_and_present<ir::ConstantOp, ir::IotaOp>(op) && !positions_.contains(op);
}

bool Statements::AreEqual(mlir::Value a, mlir::Value b) const {
  if (a == b || (a.getType() == b.getType() && ir::IsEmpty(a))) return true;
  if (IsLiteral(a) && IsLiteral(b)) return AreAlike(a.getDefiningOp(), b.getDefiningOp());
  mlir::Operation *first = ViewOf(a), *second = ViewOf(b);
  return first != nullptr && second != nullptr && AreAlike(first, second) &&
         AreEqual(first->getOperand(0), second->getOperand(0));
}

uint64_t Statements::HashOf(mlir::Value value) const {
  if (IsLiteral(value)) return value.getDefiningOp()->hashProperties();
  mlir::Operation* view = ViewOf(value);
  if (view == nullptr) return hash_value(value);
  return llvm::hash_combine(view->hashProperties(), HashOf(view->getOperand(0)));
}

}  // namespace argand::passes
