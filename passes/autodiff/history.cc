// What a loop keeps of each trip for its gradient.
//
//   scan_loop { h' = tanh(h @ W) }   =>   scan_loop { h' = tanh(h @ W); stack h, h @ W and h' }
#include "llvm/ADT/SetVector.h"

#include "ir/gradient_flow.h"
#include "passes/autodiff/backward.h"
#include "passes/autodiff/control_flow.h"
#include "passes/loops/editing.h"

namespace argand::passes {
namespace {

bool IsCheap(mlir::Operation* op) {
  return op->hasTrait<ir::View>() || isa<ir::CustomGradientOp, ir::RecomputeOp>(op) ||
         (op->hasTrait<ir::Pointwise>() && !op->hasTrait<ir::Expensive>());
}

struct History {
  ir::Values kept;
  // The kept values that each value comes from.
  llvm::DenseMap<mlir::Value, llvm::SmallSetVector<mlir::Value, 2>> sources;
};

// What does not depend on a carry is never kept: it is either small enough to leave the loop, or
// grown from something smaller.
History HistoryOf(ir::ScanLoopOp loop) {
  // A cheap value is kept if it would otherwise be made of so many times its own bytes.
  constexpr int64_t kWorthKeeping = 3;
  mlir::Block& body = *loop.getBody();
  const Checkpoints checkpoints(body.getTerminator());
  History history;
  auto& [kept, sources] = history;
  llvm::append_range(kept, body.getArguments().take_front(loop.getCarries().size()));
  for (mlir::Value carry : kept) sources[carry].insert(carry);
  for (mlir::Operation& op : body.without_terminator()) {
    llvm::SmallSetVector<mlir::Value, 2> from;
    for (mlir::Value operand : op.getOperands()) from.insert_range(sources[operand]);
    const bool may_keep = !from.empty() && isa<ir::Primitive, ir::CompositeOp>(op) &&
                          !op.hasTrait<ir::View>() && !checkpoints.Hold(&op);
    for (mlir::Value result : op.getResults()) {
      const bool is_large = ir::TotalBytes(from.getArrayRef()) >=
                            kWorthKeeping * std::max(ir::BytesOf(result), ir::SizeOf(result) * 4);
      if (may_keep && !ir::IsEmpty(result) && (!IsCheap(&op) || is_large)) {
        sources[result].insert(kept.emplace_back(result));
      } else {
        sources[result] = from;
      }
    }
  }
  return history;
}

// An estimate of the part of one trip's history that the gradient rules will read.
int64_t BytesRead(ir::ScanLoopOp loop) {
  const History history = HistoryOf(loop);
  llvm::SetVector<mlir::Value> read;
  const auto add = [&](mlir::ValueRange values) {
    for (mlir::Value x : values) read.insert_range(history.sources.lookup(x));
  };
  const auto flows = [](mlir::OpOperand& x) { return ir::FlowTo(x) == ir::Flow::kGradient; };
  for (mlir::Value y : ir::Ancestors(ir::Values(ir::YieldedBy(*loop.getBody())), flows)) {
    mlir::Operation* op = y.getDefiningOp();
    if (op == nullptr || ir::IsLinear(op) || isa<ir::AddOp, ir::SubOp, ir::NegOp>(op)) continue;
    const bool reads_result = isa<ir::ExpOp, ir::TanhOp, ir::SqrtOp, ir::CustomGradientOp>(op);
    add(reads_result ? mlir::ValueRange(op->getResults()) : op->getOperands());
  }
  return ir::TotalBytes(read.getArrayRef());
}

}  // namespace

ir::ScanLoopOp KeepHistory(ir::ScanLoopOp loop) {
  AddStacked(loop, HistoryOf(loop).kept);
  return loop;
}

void BoundHistory(ir::ScanLoopOp loop, int64_t most_bytes) {
  constexpr int64_t kLeastChunk = 4, kCheapShare = 8;
  // Elementwise work is computed again sooner than its history comes back from memory.
  if (!ir::HasOp<ir::MatmulOp, ir::ConvolutionOp, ir::FftOp, ir::AttentionOp>(loop))
    most_bytes /= kCheapShare;
  const int64_t trips = loop.getTripsAttr().getInt();
  const int64_t root = std::ceil(std::sqrt(trips));
  if (root < kLeastChunk || BytesRead(loop) <= most_bytes / trips) return;
  CutIntoChunks(loop, DivisorBetween(trips, root, 2 * root).value_or(root));
}

}  // namespace argand::passes
