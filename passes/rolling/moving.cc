// A position that is an attribute or a shape becomes a constant, which may differ by trip.
//
//   h[:, 3]                         =>   gather(h, iota + 3)
//   concat(h[:, :3], x, h[:, 4:])   =>   select(iota == 3, x, h)
#include "passes/rolling/moving.h"

#include "llvm/ADT/MapVector.h"

#include "passes/rolling/writes.h"

namespace argand::passes {
namespace {

using Ops = llvm::SmallVector<mlir::Operation*>;

// Those that write a part like the middle one's, if they do so at different places.
Ops MovingWrites(const Ops& ops) {
  auto model = dyn_cast<ir::ConcatOp>(ops[ops.size() / 2]);
  if (!model || !Overwritten(model) || ir::IsEmpty(model.getParts()[1])) return {};
  Ops writes;
  bool moves = false;
  for (mlir::Operation* op : ops) {
    auto write = dyn_cast<ir::ConcatOp>(op);
    if (write && Overwritten(write) && write.getAxis() == model.getAxis() &&
        write.getParts()[1].getType() == model.getParts()[1].getType()) {
      writes.push_back(write);
      moves |= StartOf(write) != StartOf(model);
    }
  }
  return moves ? writes : Ops();
}

// 0, 1, 2, ... along one axis of a tensor of that rank.
Val Counting(ir::Builder& builder, int64_t rank, int64_t axis, int64_t length) {
  return builder.Iota(ir::WithSize(Shape(rank, 1), axis, length), axis);
}

void WriteByMask(ir::ConcatOp write) {
  ir::Builder builder(write);
  const int64_t axis = write.getAxis();
  const Val x = builder(Overwritten(write)), part = builder(write.getParts()[1]);
  const int64_t length = part.shape()[axis];
  const Val offsets = Counting(builder, x.rank(), axis, x.shape()[axis]) - StartOf(write);
  const Val is_within = (offsets >= 0) & (offsets < length);
  const Val spread = length == 1 ? part : Gather(part, Select(is_within, offsets, 0), axis);
  write.replaceAllUsesWith(Select(is_within, spread, x).value());
}

void ReadByGather(ir::SliceOp slice, llvm::ArrayRef<int64_t> axes) {
  ir::Builder builder(slice);
  Val x = builder(slice.getX());
  Shape starts = slice.getStarts().vec(), steps = slice.getSteps().vec();
  for (const int64_t axis : axes) {
    const Val numbers = Counting(builder, x.rank(), axis, ir::ShapeOf(slice)[axis]);
    x = Gather(x, numbers * std::exchange(steps[axis], 1) + std::exchange(starts[axis], 0), axis);
  }
  slice.replaceAllUsesWith(Slice(x, starts, steps, ir::ShapeOf(slice)).value());
}

class MovingPositions {
 public:
  explicit MovingPositions(const Statements& statements) : statements_(statements) {}

  void Find(Repeat repeat) {
    for (int64_t j = 0; j < repeat.period; ++j) {
      Ops ops;
      for (int64_t at = repeat.begin + j; at < repeat.end; at += repeat.period)
        ops.push_back(statements_[at]);
      const Ops writes = MovingWrites(ops);
      writes_.insert_range(writes);
      for (unsigned k = 0; k < ops[ops.size() / 2]->getNumOperands(); ++k) {
        if (writes.empty() || k == 1) FindReads(ops, k, repeat);
      }
    }
  }

  bool Rewrite() {
    for (mlir::Operation* write : writes_) WriteByMask(cast<ir::ConcatOp>(write));
    for (const auto& [slice, axes] : reads_) ReadByGather(cast<ir::SliceOp>(slice), axes);
    return !writes_.empty() || !reads_.empty();
  }

 private:
  // Goes down the views of each op's operand `k` in step. The first trips' may be others.
  void FindReads(const Ops& ops, unsigned k, Repeat repeat) {
    ir::Values values;
    for (mlir::Operation* op : ops) {
      if (k < op->getNumOperands()) values.push_back(op->getOperand(k));
    }
    const mlir::Value model = ops[ops.size() / 2]->getOperand(k);
    if (statements_.PositionOf(statements_.BaseOf(model).getDefiningOp()) < repeat.begin) return;
    for (mlir::Operation* like = statements_.ViewOf(model); like != nullptr;
         like = statements_.ViewOf(like->getOperand(0))) {
      Ops views;
      for (mlir::Value& value : values) {
        mlir::Operation* view = statements_.ViewOf(value);
        if (view == nullptr || view->getName() != like->getName() ||
            value.getType() != like->getResult(0).getType() ||
            view->getOperand(0).getType() != like->getOperand(0).getType()) {
          continue;
        }
        views.push_back(view);
        value = view->getOperand(0);
      }
      if (auto slice = dyn_cast<ir::SliceOp>(like)) NoteIfMoving(views, slice);
    }
  }

  void NoteIfMoving(const Ops& slices, ir::SliceOp model) {
    Shape axes;
    for (const int64_t axis : llvm::seq(std::ssize(model.getStarts()))) {
      const auto differs = [&](mlir::Operation* slice) {
        return cast<ir::SliceOp>(slice).getStarts()[axis] != model.getStarts()[axis];
      };
      if (llvm::count_if(slices, differs) >= kLeastTrips - 1) axes.push_back(axis);
    }
    if (axes.empty() || ir::IsEmpty(model)) return;
    for (mlir::Operation* slice : slices) reads_.try_emplace(slice, axes);
  }

  const Statements& statements_;
  llvm::SetVector<mlir::Operation*> writes_;
  // Each slice with the axes along which it moves.
  llvm::MapVector<mlir::Operation*, Shape> reads_;
};

}  // namespace

bool PassMovingPositions(const Statements& statements, llvm::ArrayRef<Repeat> repeats) {
  MovingPositions positions(statements);
  for (const Repeat repeat : repeats) positions.Find(repeat);
  return positions.Rewrite();
}

}  // namespace argand::passes
