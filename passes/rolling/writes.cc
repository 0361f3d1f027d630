// A write to a slice is a concat of what lies before it, the new part and what lies behind. A
// tensor that grows is a concat of itself and more.
//
//   a = concat(out[:0], x, out[1:]); b = concat(a[:1], f(a[0]), a[2:])
//     =>   concat(x, f(x), out[2:])
#include "passes/rolling/writes.h"

#include <set>

#include "ir/checkpoints.h"
#include "ir/gradient_flow.h"
#include "passes/rolling/contents.h"

namespace argand::passes {
namespace {

// `concat` is `before` with some new parts, which may lengthen it at either end.
struct Write {
  ir::ConcatOp concat;
  mlir::Value before;
  // Which part is all of `before`. If none, the middle one is written into it.
  std::optional<size_t> kept;
  // The position of the concat's first element, as Contents counts it.
  int64_t origin = 0;
};
using Chain = std::vector<Write>;
// The number of the chain that each tensor is the end of.
using Ends = llvm::DenseMap<mlir::Value, size_t>;

int64_t Length(mlir::Value x, int64_t axis) { return ir::ShapeOf(x)[axis]; }

// Whether it takes neighbours along `axis`, and all of the other axes.
bool IsStretch(ir::SliceOp slice, int64_t axis) {
  return llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }) &&
         ir::WithSize(ir::ShapeOf(slice.getX()), axis, Length(slice, axis)) ==
             ir::ShapeOf(slice).vec();
}

// Whether `slice` is the stretch of `x` that begins at `start`.
bool IsPartOf(mlir::Value slice, mlir::Value x, int64_t axis, int64_t start) {
  if (slice == x) return start == 0;
  auto op = slice.getDefiningOp<ir::SliceOp>();
  if (ir::IsEmpty(slice)) return true;
  return op && op.getX() == x && op.getStarts()[axis] == start && IsStretch(op, axis);
}

Write AsWrite(ir::ConcatOp concat, const Ends& ends) {
  if (const mlir::Value before = Overwritten(concat)) return {concat, before};
  const mlir::OperandRange parts = concat.getParts();
  const int64_t axis = concat.getAxis();
  const auto rank = [&](mlir::Value x) {
    const bool goes_on = ends.contains(x) && x.getDefiningOp<ir::ConcatOp>().getAxis() == axis;
    return std::pair(goes_on, Length(x, axis));
  };
  const size_t kept =
      llvm::max_element(parts, [&](auto a, auto b) { return rank(a) < rank(b); }) - parts.begin();
  Write write{concat, parts[kept], kept};
  for (mlir::Value part : parts.take_front(kept)) write.origin -= Length(part, axis);
  return write;
}

std::vector<Chain> ChainsIn(mlir::Block& block) {
  std::vector<Chain> chains;
  Ends ends;
  for (ir::ConcatOp concat : block.getOps<ir::ConcatOp>()) {
    if (ir::IsEmpty(concat) || ir::IsDifferentiatedBy(concat)) continue;
    Write write = AsWrite(concat, ends);
    size_t number = ends.lookup_or(write.before, chains.size());
    if (number < chains.size() && chains[number].back().concat.getAxis() == concat.getAxis()) {
      ends.erase(write.before);
      write.origin += chains[number].back().origin;
    } else {
      number = chains.size();
      chains.emplace_back();
    }
    chains[number].push_back(write);
    ends[concat] = number;
  }
  return chains;
}

// The axis of the view's result that is all of its operand's `axis`, if one is.
std::optional<int64_t> AxisAfter(mlir::Operation* view, int64_t axis) {
  const Dims before = ir::ShapeOf(view->getOperand(0)), after = ir::ShapeOf(view->getResult(0));
  if (auto slice = dyn_cast<ir::SliceOp>(view)) {
    if (after[axis] == before[axis] && slice.getSteps()[axis] == 1) return axis;
    return std::nullopt;
  }
  return AxisAfterReshape(before, axis, after);
}

// Lets each read of a stretch of the concat's axis take that stretch first. `views` lead from the
// concat to `x`, each with the axis in its result.
//
//   u[:, 0, 3:9:2]   =>   u[:, :, 3:8][:, 0, ::2]
void NarrowFirst(ir::ConcatOp concat, mlir::Value x, int64_t axis,
                 llvm::ArrayRef<std::pair<mlir::Operation*, int64_t>> views = {}) {
  constexpr size_t kMostViews = 6;
  if (views.size() > kMostViews) return;
  for (mlir::OpOperand* use : UsesOf(x)) {
    mlir::Operation* user = use->getOwner();
    if (!isa<ir::SliceOp, ir::ReshapeOp, ir::StopGradientOp>(user) ||
        ir::IsEmpty(user->getResult(0)) || ir::IsDifferentiatedBy(user->getResult(0))) {
      continue;
    }
    auto slice = dyn_cast<ir::SliceOp>(user);
    if (const auto next = AxisAfter(user, axis)) {
      auto longer = llvm::to_vector(views);
      longer.emplace_back(user, *next);
      NarrowFirst(concat, user->getResult(0), *next, longer);
    } else if (slice && slice.getSteps()[axis] > 0 && !(x == concat && IsStretch(slice, axis))) {
      ir::Builder builder(slice);
      const int64_t span = (Length(slice, axis) - 1) * slice.getSteps()[axis] + 1;
      mlir::Value part =
          Narrow(builder(concat), concat.getAxis(), slice.getStarts()[axis], span).value();
      for (auto [view, own_axis] : views) {
        mlir::Operation* copy = builder.clone(*view);
        copy->removeDiscardableAttr(ir::kCheckpointsAttr);
        copy->setOperand(0, part);
        part = copy->getResult(0);
        part.setType(ir::TensorType(part.getContext(), ir::DTypeOf(part),
                                    ir::WithSize(ir::ShapeOf(part), own_axis, span)));
      }
      use->set(part);
      slice.setStarts(ir::WithSize(slice.getStarts(), axis, 0));
    }
  }
}

struct Read {
  ir::SliceOp slice;
  int64_t start, end;
};

// Whether it is only what a later write leaves as it was. That must still be seen to be a write.
bool IsKeptByWrite(ir::SliceOp slice) {
  return llvm::all_of(slice->getUses(), [](mlir::OpOperand& use) {
    auto concat = dyn_cast<ir::ConcatOp>(use.getOwner());
    return concat && use.getOperandNumber() != 1 && Overwritten(concat);
  });
}

// The last stretch comes first.
llvm::SmallVector<Read> ReadsAfter(Write write) {
  const int64_t axis = write.concat.getAxis();
  llvm::SmallVector<Read> reads;
  for (mlir::Operation* user : write.concat->getUsers()) {
    auto slice = dyn_cast<ir::SliceOp>(user);
    if (slice && IsStretch(slice, axis) && !ir::IsEmpty(slice) && !ir::IsDifferentiatedBy(slice) &&
        !IsKeptByWrite(slice)) {
      const int64_t start = write.origin + slice.getStarts()[axis];
      reads.push_back({slice, start, start + Length(slice, axis)});
    }
  }
  llvm::sort(reads, [](const Read& a, const Read& b) {
    return std::tie(a.end, b.start) > std::tie(b.end, a.start);
  });
  return reads;
}

// The lengths of the reads that move on from write to write. A stencil's stay where they are, and
// do better with the whole tensor.
std::set<int64_t> SlidingLengths(const Chain& chain) {
  std::map<int64_t, std::set<int64_t>> starts;
  std::set<int64_t> sliding;
  for (const Write& write : chain) {
    std::set<int64_t> seen;
    for (const Read& read : ReadsAfter(write)) {
      const int64_t length = read.end - read.start;
      if (seen.insert(length).second) starts[length].insert(read.start);
      if (std::ssize(starts[length]) >= kLeastTrips) sliding.insert(length);
    }
  }
  return sliding;
}

// The parts are looked at anew, since an earlier replacement may have changed them.
void Apply(Write write, Contents& contents) {
  int64_t start = write.origin;
  for (auto [i, part] : llvm::enumerate(write.concat.getParts())) {
    if (write.kept ? i != *write.kept : i == 1) contents.Write(part, start);
    start += Length(part, write.concat.getAxis());
  }
}

void Forward(const Chain& chain) {
  ir::ConcatOp last = chain.back().concat;
  for (Write write : llvm::drop_end(chain)) NarrowFirst(write.concat, write.concat, last.getAxis());
  const std::set<int64_t> sliding = SlidingLengths(chain);
  Contents contents(chain.front().before, last.getAxis());
  for (Write write : llvm::drop_end(chain)) {
    Apply(write, contents);
    // Windows come right after their write, so that any later one can use them.
    ir::Builder windows(write.concat->getNextNode());
    for (auto [slice, start, end] : ReadsAfter(write)) {
      ir::Builder builder(slice);
      Val value = contents.ReadWithinPart(builder, start, end);
      if (!value && sliding.contains(end - start)) {
        windows.setLoc(slice.getLoc());
        value = contents.ReadWindow(windows, start, end);
        if (!value)
          value = Narrow(windows(write.concat), last.getAxis(), start - write.origin, end - start);
        contents.KeepWindow(value.value(), start);
      }
      if (value) slice.replaceAllUsesWith(value.value());
    }
  }
  Apply(chain.back(), contents);
  ir::Builder builder(last);
  last.replaceAllUsesWith(contents.Whole(builder).value());
}

}  // namespace

mlir::Value Overwritten(ir::ConcatOp concat) {
  const mlir::OperandRange parts = concat.getParts();
  if (parts.size() != 3) return nullptr;
  const int64_t axis = concat.getAxis(), start = StartOf(concat);
  auto kept = parts[start > 0 ? 0 : 2].getDefiningOp<ir::SliceOp>();
  const bool is_write = kept && kept.getX().getType() == concat.getType() &&
                        IsPartOf(parts[0], kept.getX(), axis, 0) &&
                        IsPartOf(parts[2], kept.getX(), axis, start + Length(parts[1], axis));
  return is_write ? kept.getX() : mlir::Value();
}

std::optional<int64_t> AxisAfterReshape(Dims from, int64_t axis, Dims to) {
  const int64_t in_front = ElementCount(from.take_front(axis));
  for (int64_t i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] && ElementCount(to.take_front(i)) == in_front) return i;
  }
  return std::nullopt;
}

void ForwardWrites(mlir::Block& block) {
  const std::vector<Chain> chains = ChainsIn(block);
  // A chain may start from the end of an earlier one, which is then replaced in it too.
  for (const Chain& chain : llvm::reverse(chains)) {
    if (std::ssize(chain) >= kLeastTrips) Forward(chain);
  }
}

}  // namespace argand::passes
