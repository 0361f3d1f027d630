// A write that cuts several axes is a write within a write, from the first axis to the last.
//
//   concat(u[:1], concat(u[1:9, :t], x, u[1:9, t+1:]), u[9:])
//     =>   concat(u[:, :t], concat(u[:1, t], x, u[9:, t]), u[:, t+1:])
#include <set>

#include "ir/gradient_flow.h"
#include "passes/rolling/writes.h"

namespace argand::passes {
namespace {

// Some neighbouring elements along each axis of a tensor.
struct Box {
  Shape starts, sizes;

  bool operator==(const Box&) const = default;

  // Narrows it as a view of it that has the shape `view` is. Returns whether it can.
  bool Narrow(Dims view, int64_t axis, int64_t start, int64_t size) {
    const std::optional<int64_t> own = AxisAfterReshape(view, axis, sizes);
    if (!own) return false;
    starts[*own] += start;
    sizes[*own] = size;
    return true;
  }
};

Box AllOf(mlir::Value x) { return {Shape(ir::ShapeOf(x).size(), 0), ir::ShapeOf(x).vec()}; }

// The op that makes `x` if it only reshapes, or null.
mlir::Operation* ReshapeThatMakes(mlir::Value x) {
  mlir::Operation* view = ViewThatMakes(x);
  const bool is_reshape = isa_and_present<ir::ReshapeOp, ir::ConvertOp>(view);
  return is_reshape && !ir::IsDifferentiatedBy(x) ? view : nullptr;
}

// The elements of `x` that `view` has, if a few slices and reshapes lead there.
std::optional<Box> BoxOf(mlir::Value view, mlir::Value x, int most_views = 16) {
  if (view == x) return AllOf(x);
  if (most_views == 0 || ir::IsDifferentiatedBy(view)) return std::nullopt;
  if (mlir::Operation* op = ReshapeThatMakes(view))
    return BoxOf(op->getOperand(0), x, most_views - 1);
  auto slice = view.getDefiningOp<ir::SliceOp>();
  std::optional<Box> box = slice ? BoxOf(slice.getX(), x, most_views - 1) : std::nullopt;
  if (!box) return std::nullopt;
  Shape shape = ir::ShapeOf(slice.getX()).vec();
  for (auto [axis, size] : llvm::enumerate(ir::ShapeOf(view))) {
    if (slice.getSteps()[axis] != 1) return std::nullopt;
    if (size != shape[axis] && !box->Narrow(shape, axis, slice.getStarts()[axis], size))
      return std::nullopt;
    shape[axis] = size;
  }
  return box;
}

struct BoxWrite {
  ir::ConcatOp outer;
  // Its middle part fills the box.
  ir::ConcatOp innermost;
  Box box;
};

BoxWrite AsBoxWrite(ir::ConcatOp outer, mlir::Value before) {
  BoxWrite write{outer, outer, AllOf(before)};
  for (ir::ConcatOp inner = outer; inner && !ir::IsDifferentiatedBy(inner);) {
    const mlir::Value target = Overwritten(inner);
    if (!target) break;
    mlir::Value part = inner.getParts()[1];
    const int64_t axis = inner.getAxis();
    if (ir::IsEmpty(part) || BoxOf(target, before) != write.box ||
        !write.box.Narrow(ir::ShapeOf(target), axis, StartOf(inner), ir::ShapeOf(part)[axis])) {
      break;
    }
    write.innermost = inner;
    while (mlir::Operation* op = ReshapeThatMakes(part)) part = op->getOperand(0);
    inner = part.getDefiningOp<ir::ConcatOp>();
  }
  return write;
}

// Of the axes along which the writes take many places, that of the outermost loop.
std::optional<int64_t> MovingAxis(llvm::ArrayRef<BoxWrite> writes) {
  std::optional<int64_t> best;
  int64_t fewest_moves = INT64_MAX;
  for (const int64_t axis : llvm::seq(std::ssize(writes.front().box.starts))) {
    std::set<int64_t> places;
    int64_t moves = 0, last = -1;
    for (const BoxWrite& write : writes) {
      const int64_t start = write.box.starts[axis];
      places.insert(start);
      moves += int{std::exchange(last, start) != start};
    }
    if (std::ssize(places) >= kLeastTrips && moves < fewest_moves)
      std::tie(best, fewest_moves) = std::pair(axis, moves);
  }
  return best;
}

Val Written(Val x, const Box& box, Dims axes, Val part) {
  if (axes.empty()) return Reshape(part, box.sizes);
  const int64_t axis = axes.front(), start = box.starts[axis], end = start + box.sizes[axis];
  const Val before = Narrow(x, axis, 0, start);
  const Val within = Written(Narrow(x, axis, start, end - start), box, axes.drop_front(), part);
  return ir::Concat({before, within, Narrow(x, axis, end, x.shape()[axis] - end)}, axis);
}

void CutFirst(BoxWrite write, int64_t moving) {
  const Dims shape = ir::ShapeOf(write.outer);
  const auto is_cut = [&](int64_t axis) { return write.box.sizes[axis] < shape[axis]; };
  if (static_cast<int64_t>(write.outer.getAxis()) == moving || !is_cut(moving)) return;
  Shape axes = {moving};
  for (const int64_t axis : llvm::seq(std::ssize(shape))) {
    if (axis != moving && is_cut(axis)) axes.push_back(axis);
  }
  ir::Builder builder(write.outer);
  const Val x = builder(Overwritten(write.outer)), part = builder(write.innermost.getParts()[1]);
  write.outer.replaceAllUsesWith(Written(x, write.box, axes, part).value());
}

}  // namespace

void CutMovingAxisFirst(mlir::Block& block) {
  std::vector<std::vector<BoxWrite>> chains;
  // The number of the chain that each tensor is the end of.
  llvm::DenseMap<mlir::Value, size_t> ends;
  for (ir::ConcatOp concat : block.getOps<ir::ConcatOp>()) {
    const mlir::Value before = Overwritten(concat);
    if (!before || ir::IsDifferentiatedBy(concat)) continue;
    const size_t number = ends.lookup_or(before, chains.size());
    if (!ends.erase(before)) chains.emplace_back();
    chains[number].push_back(AsBoxWrite(concat, before));
    ends[concat] = number;
  }
  for (const auto& writes : chains) {
    const std::optional<int64_t> moving = MovingAxis(writes);
    if (!moving) continue;
    for (const BoxWrite& write : writes) CutFirst(write, *moving);
  }
}

}  // namespace argand::passes
