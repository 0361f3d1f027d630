#include "passes/target/matmul_choice.h"

#include "ir/indexing/matrix_view.h"
#include "ir/indexing/position.h"
#include "ir/promotion.h"
#include "passes/target/matmul_tiling.h"

namespace argand::passes {
namespace {

using Form = MatmulChoice::Form;

// As if both operands lay along the tile's sides, which asks the most of it.
ProductShape ShapeOf(ir::MatmulOp op) {
  const ir::Axes axes = ir::DomainOf(op);
  const DType dtype = ir::DTypeOf(op);
  const int64_t parts = IsComplex(dtype) ? 2 : 1, side = kSectorBytes / ByteSize(dtype);
  return {.batch = axes[0].extent,
          .m = axes[1].extent,
          .n = axes[2].extent,
          .k = axes[3].extent,
          .real_bytes = ByteSize(RealOf(dtype)),
          .lefts = parts,
          .rights = parts,
          .sums = parts * parts,
          .sector_points = {1, side, side}};
}

// At the machine's peak, but with a launch to itself, and one for the work on its result, which
// therefore goes to memory and back. Too few tiles either idle the GPU, or are cut along k, which
// takes a further launch. A batch is never cut, so each of its tiles walks all of k.
double LibraryCost(ir::MatmulOp op, const ProductShape& shape, const Target& target) {
  constexpr double kLeastTile = 32 * 32;
  // A tile takes some 20 ns a term on an H100.
  constexpr double kTermsPerLaunch = 50;
  const double size = ir::SizeOf(op), launch = target.launch_bytes;
  const double arithmetic =
      size * shape.k * shape.sums * (shape.real_bytes / 4.0) / target.ops_per_byte;
  const double idle = arithmetic * std::max(target.parallelism() * kLeastTile / size - 1, 0.0);
  const double walk = shape.batch > 1 ? shape.k * launch / kTermsPerLaunch : 0;
  return ir::BytesOf(op.getLhs()) + ir::BytesOf(op.getRhs()) + 2.0 * ir::BytesOf(op) +
         std::max(arithmetic + std::min(idle, launch), walk) + 2 * launch;
}

// Where an operand lies along k, tiles may be as narrow as they like, and so more.
double UncutCost(ir::MatmulOp op, ProductShape shape, const Target& target) {
  const auto left = ir::ViewAsMatrix(op.getLhs()), right = ir::ViewAsMatrix(op.getRhs());
  if (left && left->column_stride == 1) shape.sector_points[1] = 1;
  if (right && right->row_stride == 1) shape.sector_points[2] = 1;
  return ChooseTiling(shape, target.parallelism(), target).cost;
}

MatmulChoice ChooseForMatrices(ir::MatmulOp op, const Target& target) {
  constexpr int64_t kLeastSplit = 32;
  const ProductShape whole = ShapeOf(op);
  MatmulChoice best{Form::kLibrary};
  double least = LibraryCost(op, whole, target);
  for (int64_t most = 1; most == 1 || most * kLeastSplit <= whole.k; most *= 2) {
    if (most > target.parallelism()) break;
    int64_t splits = most;
    while (whole.k % splits != 0) --splits;
    ProductShape cut = whole;
    cut.batch *= splits;
    cut.k /= splits;
    double cost = ChooseTiling(cut, target.parallelism(), target).cost;
    // The splits' sums reach memory, and a further kernel starts and waits for them.
    if (splits > 1) cost += 2.0 * splits * ir::BytesOf(op) + 1.5 * target.launch_bytes;
    if (cost >= least) continue;
    least = cost;
    best = {Form::kTiles, splits};
  }
  if (best.splits > 1 && UncutCost(op, whole, target) < least) best.splits = 1;
  return best;
}

// Whether a CPU takes several dot products with one vector at a time, as for a depthwise filter's
// gradient. Overlapping rows could not be computed on the way, so a reduction would fuse nothing.
bool HasRowsThatOverlap(ir::MatmulOp op) {
  constexpr int64_t kLeastDepth = 64;
  if (IsComplex(ir::DTypeOf(op)) || ir::ShapeOf(op).back() > 1 ||
      ir::ShapeOf(op.getLhs()).back() < kLeastDepth) {
    return false;
  }
  const std::optional<ir::MatrixView> vector = ir::ViewAsMatrix(op.getRhs());
  if (vector && vector->row_stride != 1) return false;
  mlir::Operation* view = op.getLhs().getDefiningOp();
  while (ir::IsStridedView(view) && !isa<ir::WindowOp>(view)) {
    view = view->getOperand(0).getDefiningOp();
  }
  return isa_and_present<ir::WindowOp>(view);
}

}  // namespace

MatmulChoice ChooseMatmul(ir::MatmulOp op, const Target& target) {
  const DType dtype = ir::DTypeOf(op);
  const ir::Dims sides = ir::ShapeOf(op).take_back(2);
  const int64_t k = ir::ShapeOf(op.getLhs()).back();
  // cuBLAS promises no accuracy for one long dot product.
  if (!IsInexact(dtype) || k <= 1 || ElementCount(sides) <= 1 || ir::SizeOf(op) == 0) {
    return {Form::kReduction};
  }
  // A vector leaves a register tile nothing to reuse.
  const bool has_vector = llvm::is_contained(sides, 1);
  if (!target.Has(Library::kCublas))
    return {has_vector && !HasRowsThatOverlap(op) ? Form::kReduction : Form::kTiles};
  if (ir::Is16BitFloat(dtype)) return {Form::kLibrary};
  if (!has_vector) return ChooseForMatrices(op, target);
  const int64_t matrix_bytes = std::max(ir::BytesOf(op.getLhs()), ir::BytesOf(op.getRhs()));
  return {matrix_bytes > target.launch_bytes ? Form::kLibrary : Form::kReduction};
}

}  // namespace argand::passes
