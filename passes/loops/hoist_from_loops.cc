// Takes out of a loop what need not be done trip by trip. This file has what goes before the loop,
// and sink.cc what goes behind it.
//
//   scan_loop { h' = tanh(x[t] @ U + h @ exp(W)) }
//     =>   P = X @ U; E = exp(W); scan_loop { h' = tanh(P[t] + h @ E) }
#include "ir/indexing/matrix_view.h"
#include "passes/loops/hoisting.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_HOISTFROMLOOPS
#include "passes/passes.h.inc"

namespace {

// Views and repeated numbers cost nothing, so the body keeps them.
bool IsFree(mlir::Operation* op) {
  return ir::IsStridedView(op) || ir::SplatValue(op->getResult(0)).has_value();
}

// Replaces the results of `wanted` with what is computed before the loop.
void Hoist(ir::ScanLoopOp loop, const Levels& levels, const OpSet& wanted) {
  OpSet ops = wanted;
  for (size_t next = 0; next < ops.size(); ++next) {
    for (mlir::Value operand : ops[next]->getOperands()) {
      if (mlir::Operation* maker = operand.getDefiningOp()) ops.insert(maker);
    }
  }
  ir::Builder builder(loop);
  Outside outside(loop, levels, builder);
  outside.Build(ops);
  for (mlir::Operation* op : wanted) {
    const auto pass = levels(op) == Level::kInvariant ? AddInvariant : AddSequence;
    for (mlir::Value result : op->getResults()) {
      if (!ir::IsEmpty(result)) result.replaceAllUsesWith(pass(loop, outside(result).value()));
    }
  }
}

// Beside the invariants and the products, that is the small work, which would be a kernel of its
// own.
void HoistBefore(ir::ScanLoopOp loop, int64_t room) {
  constexpr int64_t kSmallShare = 8;
  const Levels levels(loop);
  const int64_t small_bytes = ir::TotalBytes(loop.getCarries()) / kSmallShare;
  room /= loop.getTripsAttr().getInt();
  llvm::DenseSet<mlir::Operation*> stays, large;
  OpSet wanted;
  for (mlir::Operation& op : loop.getBody()->without_terminator()) {
    const auto follows = [&](const llvm::DenseSet<mlir::Operation*>& ops) {
      return llvm::any_of(op.getOperands(),
                          [&](auto x) { return ops.contains(x.getDefiningOp()); });
    };
    if (levels(&op) == Level::kInvariant) {
      if (!IsFree(&op)) wanted.insert(&op);
    } else if (levels(&op) == Level::kCarried || follows(stays) || !CanLeave(&op, levels)) {
      stays.insert(&op);
    } else {
      const int64_t bytes = ir::TotalBytes(op.getResults());
      if (follows(large) || bytes > small_bytes) large.insert(&op);
      const bool gains = GainsFromStacking(&op, levels) || (!large.contains(&op) && !IsFree(&op));
      if (gains && bytes <= room && wanted.insert(&op)) room -= bytes;
    }
  }
  Hoist(loop, levels, wanted);
}

enum class Order { kRows, kColumns, kPanels };

// The order in which a product would best read a matrix, unless it is stored so.
std::optional<Order> BetterOrder(ir::MatmulOp matmul, const Target& target) {
  constexpr int64_t kShortSide = 16;
  const mlir::Value matrix = matmul.getRhs();
  const std::optional<ir::MatrixView> view = ir::ViewAsMatrix(matrix);
  if (!view || ir::SizeOf(view->stored) < ir::SizeOf(matrix)) return std::nullopt;
  if (view->columns < kShortSide && view->rows >= kShortSide) {
    return view->row_stride == 1 ? std::nullopt : std::optional(Order::kColumns);
  }
  const DType dtype = ir::DTypeOf(matrix);
  const int64_t lanes = target.vector_bytes / ByteSize(dtype);
  // A smaller one stays in the first-level cache, in any order.
  if (target.has_simd && (dtype == DType::kF32 || dtype == DType::kF64) &&
      ir::ShapeOf(matrix).size() == 2 && ir::ShapeOf(matmul.getLhs())[0] > 1 &&
      view->columns % lanes == 0 && view->columns > lanes &&
      ir::BytesOf(matrix) > target.l1_bytes) {
    return Order::kPanels;
  }
  return view->column_stride == 1 ? std::nullopt : std::optional(Order::kRows);
}

// Stores a matrix that every trip multiplies by in the order in which the product reads it: by
// rows, by columns if the rows are too short for a vector, or in panels of one vector's columns,
// which a CPU would otherwise pack on each trip.
void LayOutMatrices(ir::ScanLoopOp loop, const Target& target) {
  const Levels levels(loop);
  llvm::MapVector<mlir::OpOperand*, Order> orders;
  OpSet views;
  for (ir::MatmulOp matmul : loop.getBody()->getOps<ir::MatmulOp>()) {
    if (levels(matmul.getRhs()) > Level::kInvariant) continue;
    const std::optional<Order> order = BetterOrder(matmul, target);
    if (!order) continue;
    orders[&matmul.getRhsMutable()] = *order;
    for (mlir::Operation* op = matmul.getRhs().getDefiningOp(); op && views.insert(op);) {
      op = op->getNumOperands() > 0 ? op->getOperand(0).getDefiningOp() : nullptr;
    }
  }
  ir::Builder builder(loop);
  Outside outside(loop, levels, builder);
  outside.Build(views);
  for (auto [use, order] : orders) {
    ir::Builder inside(use->getOwner());
    const auto pass = [&](Val x) { return inside(AddInvariant(loop, x.value())); };
    const Val matrix = outside(use->get());
    if (order == Order::kPanels) {
      const int64_t panels = matrix.shape()[1] * ByteSize(matrix.dtype()) / target.vector_bytes;
      const Val stored = pass(MoveAxis(SplitAxis(matrix, 1, panels), 1, 0));
      use->set(Reshape(MoveAxis(stored, 0, 1), matrix.shape()).value());
    } else {
      use->set(
          (order == Order::kColumns ? Transpose(pass(Transpose(matrix))) : pass(matrix)).value());
    }
  }
}

struct HoistFromLoops : TargetPass<impl::HoistFromLoopsBase<HoistFromLoops>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (!ir::HasOp<ir::ScanLoopOp>(entry)) return markAllAnalysesPreserved();
    if (ir::HasOp<ir::GradOp, ir::CustomGradientOp, ir::StopGradientOp, ir::FusionOp>(entry)) {
      ir::Reject(entry) << "hoist-from-loops runs after autodiff, and before fuse";
      return signalPassFailure();
    }
    // A checkpoint is there to keep less.
    const auto room = [&](ir::ScanLoopOp loop) -> int64_t {
      return ir::HasOp<ir::RecomputeOp>(loop) ? 0 : history_bytes;
    };
    // The innermost first, so that what leaves one loop may leave the next too.
    for (mlir::Block* block : ir::BlocksOf(entry)) {
      ForEachLoop(*block, [&](ir::ScanLoopOp loop) { SinkBehind(loop, room(loop)); });
      ForEachLoop(*block, [&](ir::ScanLoopOp loop) { HoistBefore(loop, room(loop)); });
      ForEachLoop(*block, [&](ir::ScanLoopOp loop) { LayOutMatrices(loop, target()); });
    }
    Prune(entry.front());
  }

  static void ForEachLoop(mlir::Block& block, llvm::function_ref<void(ir::ScanLoopOp)> change) {
    Prune(block);
    for (ir::ScanLoopOp loop : llvm::to_vector(block.getOps<ir::ScanLoopOp>())) {
      if (!loop.getBands()) change(loop);
    }
  }
};

}  // namespace
}  // namespace argand::passes
