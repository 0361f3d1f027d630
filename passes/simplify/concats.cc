// Concatenations, and the sums of zero-padded parts that are the gradients of slices.
#include <map>

#include "llvm/ADT/SetVector.h"

#include "passes/simplify/rules.h"

namespace argand::passes::simplify {
namespace {

int64_t SizeAlong(mlir::Value value, int64_t axis) { return ir::ShapeOf(value)[axis]; }

bool IsZero(mlir::Value value) { return IsSplatOf(value, 0); }

Val ConcatOfOne(ir::ConcatOp op, Builder& b) {
  return op.getParts().size() == 1 ? b(op.getParts().front()) : Val();
}

Val ConcatOfOneScalar(ir::ConcatOp op, Builder& b) {
  const auto sources = llvm::map_to_vector(op.getParts(), [](mlir::Value part) -> mlir::Value {
    auto broadcast = part.getDefiningOp<ir::BroadcastOp>();
    return broadcast ? broadcast.getX() : part;
  });
  return llvm::all_equal(sources) && b(sources.front()).rank() == 0 ? b(sources.front()) : Val();
}

// concat(x[a:b], x[b:c]) = x[a:c]
Val ConcatOfNeighbours(ir::ConcatOp op, Builder& b) {
  auto first = op.getParts().front().getDefiningOp<ir::SliceOp>();
  if (!first) return {};
  const int64_t axis = op.getAxis();
  Shape starts = first.getStarts().vec();
  for (mlir::Value part : op.getParts()) {
    auto slice = part.getDefiningOp<ir::SliceOp>();
    if (!slice || slice.getX() != first.getX() || slice.getSteps() != first.getSteps() ||
        slice.getStarts() != Dims(starts) || first.getSteps()[axis] != 1) {
      return {};
    }
    starts[axis] += SizeAlong(part, axis);
  }
  return Slice(b(first.getX()), first.getStarts(), first.getSteps(), ir::ShapeOf(op));
}

// Whether `value` is a concat that serves only as a part of another along the same axis.
bool IsNested(mlir::Value value) {
  auto inner = value.getDefiningOp<ir::ConcatOp>();
  if (!inner || !value.hasOneUse() || IsBranch(value)) return false;
  auto outer = dyn_cast<ir::ConcatOp>(*value.user_begin());
  return outer && outer.getAxis() == inner.getAxis();
}

// The outermost takes in all levels at once, since level by level is quadratic.
Val NestedConcats(ir::ConcatOp op, Builder& b) {
  if (IsNested(op) || llvm::none_of(op.getParts(), IsNested)) return {};
  llvm::SmallVector<Val> parts;
  llvm::SmallVector<mlir::Value> pending(llvm::reverse(op.getParts()));
  while (!pending.empty()) {
    const mlir::Value part = pending.pop_back_val();
    if (IsNested(part)) {
      llvm::append_range(pending, llvm::reverse(part.getDefiningOp()->getOperands()));
    } else {
      parts.push_back(b(part));
    }
  }
  return Concat(parts, op.getAxis());
}

Val WideConcat(ir::ConcatOp op, Builder& b) {
  if (op.getParts().size() <= kMostParts) return {};
  const auto all = llvm::map_to_vector(op.getParts(), [&](mlir::Value part) { return b(part); });
  llvm::SmallVector<Val> parts;
  llvm::ArrayRef<Val> rest = all;
  for (; rest.size() >= kBranchParts; rest = rest.drop_front(kBranchParts)) {
    parts.push_back(Concat(rest.take_front(kBranchParts), op.getAxis()));
  }
  llvm::append_range(parts, rest);
  return Concat(parts, op.getAxis());
}

Val SliceOfOnePart(ir::SliceOp op, Builder& b) {
  auto concat = op.getX().getDefiningOp<ir::ConcatOp>();
  if (!concat) return {};
  const int64_t axis = concat.getAxis();
  const int64_t span = (SizeAlong(op, axis) - 1) * op.getSteps()[axis];
  Shape starts = op.getStarts().vec();
  for (mlir::Value part : concat.getParts()) {
    const int64_t first = starts[axis];
    if (std::min(first, first + span) < 0) break;
    if (std::max(first, first + span) < SizeAlong(part, axis)) {
      return Slice(b(part), starts, op.getSteps(), b(op).shape());
    }
    starts[axis] -= SizeAlong(part, axis);
  }
  return {};
}

bool IsPair(mlir::Value value) { return ir::ShapeOf(value).take_back() == Dims{2}; }

// Whether `op` takes one of the two elements along the last axis, and all along the others.
bool TakesHalfOfPair(mlir::Operation* op) {
  auto slice = dyn_cast<ir::SliceOp>(op);
  return slice && IsPair(slice.getX()) && ir::ShapeOf(slice).back() == 1 &&
         ir::ShapeOf(slice).drop_back() == ir::ShapeOf(slice.getX()).drop_back() &&
         llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
}

// Whether pointwise ops compute it from pairs that were stacked. It looks at few, to stay linear.
bool ComesFromStackedPairs(mlir::Value value) {
  constexpr size_t kMostValues = 64;
  llvm::SmallSetVector<mlir::Value, kMostValues / 2> pairs;
  pairs.insert(value);
  for (size_t i = 0; i < pairs.size() && i < kMostValues; ++i) {
    mlir::Operation* const op = pairs[i].getDefiningOp();
    if (auto concat = dyn_cast_if_present<ir::ConcatOp>(op)) {
      if (concat.getAxis() + 1 != concat.getType().getShape().size()) return false;
    } else if (op != nullptr && op->hasTrait<ir::Pointwise>()) {
      pairs.insert_range(llvm::make_filter_range(op->getOperands(), IsPair));
    } else {
      return false;
    }
  }
  return pairs.size() <= kMostValues;
}

// f(stack(a, b))[..., 0] = f(a), if nothing needs the whole. Optimizers update complex parameters
// through `view_as_real`, and this lets one kernel compute both parts and store the number.
Val HalfOfPointwise(ir::SliceOp op, Builder& b) {
  auto pointwise = op.getX().getDefiningOp<ir::Primitive>();
  if (!pointwise || !pointwise->hasTrait<ir::Pointwise>() || IsFused(op) ||
      !llvm::all_of(pointwise->getUsers(), TakesHalfOfPair) || !ComesFromStackedPairs(op.getX())) {
    return {};
  }
  const int64_t half = op.getStarts().back();
  return b.Remake(pointwise, llvm::map_to_vector(pointwise->getOperands(), [&](mlir::Value x) {
                    return IsPair(x) ? Narrow(b(x), b(x).rank() - 1, half, 1) : b(x);
                  }));
}

// An operand of `sum` as a concat with a part that is zero, or null.
ir::ConcatOp AsPadded(mlir::Value operand, ir::AddOp sum) {
  auto concat = operand.getDefiningOp<ir::ConcatOp>();
  const bool padded =
      concat && concat.getType() == sum.getType() && llvm::any_of(concat.getParts(), IsZero);
  return padded ? concat : nullptr;
}

// A sum with a padded operand.
struct PaddedSum {
  ir::ConcatOp padded;
  mlir::Value rest;
};

std::optional<PaddedSum> AsPaddedSum(mlir::Operation* op) {
  auto sum = dyn_cast_if_present<ir::AddOp>(op);
  if (!sum) return std::nullopt;
  for (auto [rest, operand] : EitherOrder(sum)) {
    if (auto padded = AsPadded(operand, sum)) return PaddedSum{padded, rest};
  }
  return std::nullopt;
}

// Parts that lie side by side along one axis of a tensor, with zeros between them.
class DisjointParts {
 public:
  explicit DisjointParts(ir::ConcatOp first) : first_(first) { Place(first); }

  // Places the parts that are not zero, unless one would overlap an earlier part.
  bool Place(ir::ConcatOp padded) {
    if (padded.getAxis() != first_.getAxis() || padded.getType() != first_.getType()) return false;
    llvm::SmallVector<std::pair<int64_t, mlir::Value>> placed;
    int64_t start = 0;
    for (mlir::Value part : padded.getParts()) {
      if (!IsZero(part)) {
        if (!IsFree(start, start + Size(part))) return false;
        placed.emplace_back(start, part);
      }
      start += Size(part);
    }
    parts_.insert(placed.begin(), placed.end());
    return true;
  }

  Val Build(Builder& b) {
    llvm::SmallVector<Val> parts;
    int64_t end = 0;
    const auto fill_until = [&](int64_t start) {
      const Shape gap = ir::WithSize(b(first_).shape(), first_.getAxis(), start - end);
      if (start > end) parts.push_back(b.Full(b(first_).dtype(), gap, 0));
    };
    for (auto [start, part] : parts_) {
      fill_until(start);
      parts.push_back(b(part));
      end = start + Size(part);
    }
    fill_until(Size(first_));
    return Concat(parts, first_.getAxis());
  }

 private:
  int64_t Size(mlir::Value value) { return SizeAlong(value, first_.getAxis()); }

  bool IsFree(int64_t start, int64_t end) {
    const auto next = parts_.lower_bound(end);
    if (next == parts_.begin()) return true;
    const auto [previous_start, previous] = *std::prev(next);
    return previous_start + Size(previous) <= start;
  }

  ir::ConcatOp first_;
  std::map<int64_t, mlir::Value> parts_;  // By where they start.
};

// Whether `op` is a link of a chain that SumOfDisjointParts merges from a later sum.
bool IsMergedLater(ir::AddOp op, ir::ConcatOp padded) {
  if (!op->hasOneUse()) return false;
  const std::optional<PaddedSum> user = AsPaddedSum(*op->user_begin());
  return user && DisjointParts(user->padded).Place(padded);
}

// x + pad(a) + pad(b) = x + concat(a, b). The last sum of a chain merges it whole, since one sum at
// a time is quadratic.
Val SumOfDisjointParts(ir::AddOp op, Builder& b) {
  const std::optional<PaddedSum> last = AsPaddedSum(op);
  if (!last || IsMergedLater(op, last->padded)) return {};
  DisjointParts disjoint(last->padded);
  mlir::Value rest = last->rest;
  while (rest.hasOneUse()) {
    const std::optional<PaddedSum> earlier = AsPaddedSum(rest.getDefiningOp());
    if (!earlier || !disjoint.Place(earlier->padded)) break;
    rest = earlier->rest;
  }
  if (auto first = AsPadded(rest, op); first && disjoint.Place(first)) return disjoint.Build(b);
  return rest == last->rest ? Val() : b(rest) + disjoint.Build(b);
}

// pad(a) + pad(b) = pad(a + b), which uncovers parts that are disjoint along another axis.
Val SumOfEquallyPadded(ir::AddOp op, Builder& b) {
  ir::ConcatOp lhs = AsPadded(op.getLhs(), op);
  ir::ConcatOp rhs = AsPadded(op.getRhs(), op);
  const auto alike = [](mlir::Value x, mlir::Value y) {
    return x.getType() == y.getType() && IsZero(x) == IsZero(y);
  };
  if (!lhs || !rhs || !llvm::equal(lhs.getParts(), rhs.getParts(), alike)) return {};
  llvm::SmallVector<Val> sums;
  for (auto [x, y] : llvm::zip(lhs.getParts(), rhs.getParts())) sums.push_back(b(x) + b(y));
  return Concat(sums, lhs.getAxis());
}

}  // namespace

void AddConcatRules(Rules& rules) {
  rules.Add(ConcatOfOne, ConcatOfOneScalar, ConcatOfNeighbours, NestedConcats, WideConcat,
            SliceOfOnePart, HalfOfPointwise, SumOfDisjointParts, SumOfEquallyPadded);
}

}  // namespace argand::passes::simplify
