#include "passes/indexed_ops.h"

#include "llvm/Support/MathExtras.h"

#include "passes/axis_views.h"
#include "passes/gpu.h"
#include "passes/long_scatters.h"

namespace argand::passes {
namespace {

using ir::Reduction;
using ir::Val;

// x moved `by` places along an axis, with zeros coming in.
Val Shifted(Val x, int64_t axis, int64_t by) {
  const int64_t kept = x.shape()[axis] - std::abs(by);
  const int64_t before = std::max<int64_t>(by, 0), after = std::max<int64_t>(-by, 0);
  return Pad(Narrow(x, axis, after, kept), axis, before, after);
}

// The decay, with x's rank.
Val AlignedDecay(ir::Builder& builder, ir::ScanOp op) {
  return WithRank(builder(op.getDecay()), builder(op.getX()).rank());
}

bool IsChecked(mlir::Value indices, int64_t size) {
  if (const std::optional<C128> index = ir::SplatValue(indices)) {
    return index->real() >= 0 && index->real() < size;
  }
  if (auto check = indices.getDefiningOp<ir::CheckIndexOp>()) return check.getBound() <= size;
  mlir::Operation* view = indices.getDefiningOp();
  return view != nullptr && view->hasTrait<ir::View>() &&
         llvm::all_of(view->getOperands(), [&](mlir::Value x) { return IsChecked(x, size); });
}

Val WithCheckedIndices(ir::Builder& builder, mlir::Operation* op, int64_t size) {
  if (IsChecked(op->getOperand(1), size)) return {};
  const std::string what = op->getName().stripDialect().str() + ": index";
  return builder.Remake(
      op, {builder(op->getOperand(0)), CheckIndex(builder(op->getOperand(1)), size, what)});
}

}  // namespace

Val GatherGrad(ir::GatherOp op, Val g) {
  return Scatter(Reduction::kSum, g, g.builder()(op.getIndices()), op.getAxis(),
                 ir::ShapeOf(op.getX())[op.getAxis()]);
}

// Ties for a maximum or a minimum share the gradient.
Val ScatterGrad(ir::ScatterOp op, Val g) {
  ir::Builder& builder = g.builder();
  const Val x = builder(op.getX());
  const int64_t axis = op.getAxis();
  const Val indices = AlongWholeAxis(builder(op.getIndices()), axis, x.shape()[axis]);
  if (op.getReduction() == Reduction::kSum) return Gather(g, indices, axis);
  const Val chosen = Equal(x, Gather(builder(op), indices, axis)) | NotEqual(x, x);
  const Val ties = Scatter(Reduction::kSum, Convert(chosen, std::max(x.dtype(), DType::kF32)),
                           indices, axis, g.shape()[axis]);
  return Select(chosen, Gather(g, indices, axis) / Gather(ties, indices, axis), 0);
}

// The gradient obeys the same recurrence, backwards.
Val ScanGrad(ir::ScanOp op, Val g, bool for_decay) {
  const int64_t axis = op.getAxis();
  Val decay = Conj(AlignedDecay(g.builder(), op));
  if (decay.shape()[axis] > 1) decay = Reverse(Shifted(decay, axis, -1), axis);
  const Val of_x = Reverse(Scan(decay, Reverse(g, axis), axis), axis);
  if (!for_decay) return of_x;
  const int64_t steps = g.shape()[axis] - 1;
  const Val earlier = Narrow(g.builder()(op), axis, 0, steps);
  return Pad(Narrow(of_x, axis, 1, steps) * Conj(earlier), axis, 1, 0);
}

Val LegalizeGather(ir::Builder& builder, ir::GatherOp op, const Machine&) {
  return WithCheckedIndices(builder, op, ir::ShapeOf(op.getX())[op.getAxis()]);
}

Val LegalizeScatter(ir::Builder& builder, ir::ScatterOp op, const Machine& machine) {
  const int64_t size = ir::ShapeOf(op)[op.getAxis()];
  if (const Val checked = WithCheckedIndices(builder, op, size)) return checked;
  return machine.is_gpu ? SplitLongScatter(builder, op, machine) : Val();
}

// A GPU's thread, or along the last axis its warp, walks a whole line. Where lines are few and
// long, it walks a stretch, and a shorter scan then carries each stretch's end into the next.
Val LegalizeScan(ir::Builder& builder, ir::ScanOp op, const Machine& machine) {
  const Val x = builder(op.getX());
  const int64_t axis = op.getAxis(), length = x.shape()[axis];
  const bool is_last = ElementCount(x.shape().drop_front(axis + 1)) == 1;
  const int64_t team = is_last ? kWarpThreads : 1, stretch = is_last ? 8 * kWarpThreads : 32;
  if (!machine.is_gpu || length < 8 * stretch ||
      x.size() / length * team >= machine.parallelism * kBlockThreads / (is_last ? 2 : 8)) {
    return {};
  }
  const DType wide = IsFloat(x.dtype()) ? std::max(x.dtype(), DType::kF32) : x.dtype();
  const int64_t stretches = llvm::divideCeilSigned(length, stretch);
  const auto cut = [&](Val whole) {
    const Val widened = Convert(whole, wide);
    return Cut(widened, axis, stretch, widened.Scalar(0));
  };
  const auto ends = [&](Val lines) { return Narrow(lines, axis + 1, stretch - 1, 1); };
  Val joined;
  if (ir::SplatValue(op.getDecay()) == 1.0) {
    const Val local = Scan(cut(x).Scalar(1), cut(x), axis + 1);
    joined = local + Shifted(Scan(local.Scalar(1), ends(local), axis), axis, 1);
  } else {
    const Val decay = cut(AlongWholeAxis(AlignedDecay(builder, op), axis, length));
    const Val local = Scan(decay, cut(x), axis + 1);
    const Val decayed =
        Scan(decay, Pad(Narrow(decay, axis + 1, 0, 1), axis + 1, 0, stretch - 1), axis + 1);
    const Val carried = Shifted(Scan(ends(decayed), ends(local), axis), axis, 1);
    joined = Select(Equal(carried, 0), local, local + decayed * carried);
  }
  Shape padded = x.shape().vec();
  padded[axis] = stretches * stretch;
  return Convert(Narrow(Reshape(joined, padded), axis, 0, length), x.dtype());
}

}  // namespace argand::passes
