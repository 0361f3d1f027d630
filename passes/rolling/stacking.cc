#include "passes/rolling/stacking.h"

#include "passes/loops/all_trips.h"
#include "passes/take.h"

namespace argand::passes {
namespace {

using Range = llvm::ArrayRef<mlir::Value>;

bool AreConstants(const Statements& statements, Range values) {
  return llvm::all_of(values, [&](mlir::Value x) {
    return statements.IsLiteral(x) && x.getDefiningOp<ir::ConstantOp>();
  });
}

// The one axis along which slices of one tensor differ in their starts.
std::optional<int64_t> MovingAxis(const Statements& statements, Range values) {
  auto first = dyn_cast_if_present<ir::SliceOp>(statements.ViewOf(values.front()));
  std::optional<int64_t> moving;
  for (mlir::Value value : values) {
    auto slice = dyn_cast_if_present<ir::SliceOp>(statements.ViewOf(value));
    if (!first || !slice || slice.getSteps() != first.getSteps() ||
        !statements.AreEqual(slice.getX(), first.getX())) {
      return std::nullopt;
    }
    for (auto [axis, start] : llvm::enumerate(slice.getStarts())) {
      if (start == first.getStarts()[axis]) continue;
      if (moving && *moving != static_cast<int64_t>(axis)) return std::nullopt;
      moving = axis;
    }
  }
  return moving;
}

Val StackConstants(ir::Builder& builder, Range values) {
  Array all(ir::DTypeOf(values[0]), ir::Spliced(ir::ShapeOf(values[0]), 0, 0, std::ssize(values)));
  std::byte* next = all.bytes().data();
  for (mlir::Value value : values) {
    const Array row = ir::ToArray(value.getDefiningOp<ir::ConstantOp>().getValue());
    next = std::ranges::copy(row.bytes(), next).out;
  }
  return builder.Constant(all);
}

Val StackSlices(ir::Builder& builder, Range values, int64_t axis) {
  auto first = values.front().getDefiningOp<ir::SliceOp>();
  const Dims sizes = ir::ShapeOf(first);
  const int64_t count = std::ssize(values), step = first.getSteps()[axis];
  Shape positions;
  for (mlir::Value value : values) {
    const int64_t start = value.getDefiningOp<ir::SliceOp>().getStarts()[axis];
    for (int64_t i = 0; i < sizes[axis]; ++i) positions.push_back(start + i * step);
  }
  const Val x = builder(first.getX());
  const Val lines =
      Slice(x, ir::WithSize(first.getStarts(), axis, 0), ir::WithSize(first.getSteps(), axis, 1),
            ir::WithSize(sizes, axis, x.shape()[axis]));
  return MoveAxis(SplitAxis(Take(lines, axis, positions), axis, count), axis, 0);
}

}  // namespace

std::optional<ir::Values> WithoutView(const Statements& statements, Range values) {
  mlir::Operation* first = statements.ViewOf(values.front());
  ir::Values operands;
  for (mlir::Value value : values) {
    mlir::Operation* view = statements.ViewOf(value);
    if (first == nullptr || view == nullptr || !AreAlike(view, first) ||
        view->getOperand(0).getType() != first->getOperand(0).getType()) {
      return std::nullopt;
    }
    operands.push_back(view->getOperand(0));
  }
  return operands;
}

bool AreRowsOfOne(const Statements& statements, Range values) {
  if (const auto operands = WithoutView(statements, values)) {
    return AreRowsOfOne(statements, *operands);
  }
  return AreConstants(statements, values) || MovingAxis(statements, values);
}

Val Stack(ir::Builder& builder, const Statements& statements, Range values) {
  if (const auto operands = WithoutView(statements, values)) {
    return ForAllTrips(statements.ViewOf(values.front()), Stack(builder, statements, *operands))[0];
  }
  if (AreConstants(statements, values)) return StackConstants(builder, values);
  if (const auto axis = MovingAxis(statements, values)) return StackSlices(builder, values, *axis);
  return ir::Concat(
      llvm::map_to_vector(values, [&](mlir::Value x) { return Regroup(builder(x), 0, 0, 1); }), 0);
}

void MergeRows(mlir::Block& block) {
  const Statements statements(block);
  for (ir::ConcatOp concat : block.getOps<ir::ConcatOp>()) {
    ir::Builder builder(concat);
    const ir::Values all = concat.getParts();
    ir::Values parts;
    for (Range rest = all; !rest.empty();) {
      const mlir::Value first = rest.front(), base = statements.BaseOf(first);
      const Range run = rest.take_while([&](mlir::Value x) {
        return x.getType() == first.getType() && statements.BaseOf(x) == base;
      });
      rest = rest.drop_front(run.size());
      if (std::ssize(run) < kLeastTrips - 1 || !base.getDefiningOp<ir::ScanLoopOp>() ||
          !AreRowsOfOne(statements, run)) {
        llvm::append_range(parts, run);
        continue;
      }
      const int64_t axis = concat.getAxis();
      parts.push_back(
          MergeAxes(MoveAxis(Stack(builder, statements, run), 0, axis), axis, 2).value());
    }
    concat->setOperands(parts);
  }
}

}  // namespace argand::passes
