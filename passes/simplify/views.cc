// Chains of one kind of view collapse, and a view that moves no element is a reshape.
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "passes/simplify/rules.h"

namespace argand::passes::simplify {
namespace {

Val ReshapeToSame(ir::ReshapeOp op, Builder& b) {
  return op.getX().getType() == op.getType() ? b(op.getX()) : Val();
}

Val ReshapeOfReshape(ir::ReshapeOp op, Builder& b) {
  auto first = op.getX().getDefiningOp<ir::ReshapeOp>();
  return first ? Reshape(b(first.getX()), b(op).shape()) : Val();
}

Val TransposeOfTranspose(ir::TransposeOp op, Builder& b) {
  auto first = op.getX().getDefiningOp<ir::TransposeOp>();
  if (!first) return {};
  return Transpose(b(first.getX()), mlir::applyPermutation(first.getOrder(), op.getOrder()));
}

Val TransposeOfUnitAxes(ir::TransposeOp op, Builder& b) {
  const Val x = b(op.getX());
  const auto moved =
      llvm::filter_to_vector(op.getOrder(), [&](int64_t axis) { return x.shape()[axis] != 1; });
  return llvm::is_sorted(moved) ? Reshape(x, b(op).shape()) : Val();
}

Val SliceOfAll(ir::SliceOp op, Builder& b) {
  const bool from_first = llvm::all_of(op.getStarts(), [](int64_t start) { return start == 0; });
  return from_first && op.getX().getType() == op.getType() ? b(op.getX()) : Val();
}

Val SliceOfSlice(ir::SliceOp op, Builder& b) {
  auto first = op.getX().getDefiningOp<ir::SliceOp>();
  if (!first) return {};
  const Dims sizes = b(op).shape();
  Shape starts = first.getStarts().vec();
  Shape steps = first.getSteps().vec();
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    starts[axis] += op.getStarts()[axis] * steps[axis];
    // A step that is never taken may be too large to multiply.
    steps[axis] = size == 1 ? 1 : steps[axis] * op.getSteps()[axis];
  }
  return Slice(b(first.getX()), starts, steps, sizes);
}

}  // namespace

void AddViewRules(Rules& rules) {
  rules.Add(ReshapeToSame, ReshapeOfReshape, TransposeOfTranspose, TransposeOfUnitAxes, SliceOfAll,
            SliceOfSlice);
}

}  // namespace argand::passes::simplify
