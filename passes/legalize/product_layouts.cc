// Rewrites each product so that it reads its operands, and writes its result, in the order in which
// its neighbours have them. The transposes around it then cancel in the kernels' indices.
//
//   matmul(flatten(channels last(x)), W)   =>   a batch of matmul(transpose(W), x[b]), with no copy
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include "ir/indexing/matrix_view.h"
#include "ir/indexing/position.h"
#include "passes/legalize/rewrites.h"
#include "passes/target/panels.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_FOLLOWLAYOUTS
#include "passes/passes.h.inc"

namespace {

constexpr int kBatch = 0, kRow = 1, kColumn = 2;
// Fewer terms do not pay for storing a split's sums.
constexpr int64_t kLeastDepth = 32;

// An operand as [batch, rows, columns], and where its elements lie in the tensor that it views.
class Operand {
 public:
  explicit Operand(Val x)
      : x_(x),
        sizes_{ElementCount(x.shape().drop_back(2)), x.shape().take_back(2)[0], x.shape().back()} {}

  int64_t size(int axis) const { return sizes_[axis]; }
  Val whole() const { return x_; }

  bool IsComputed() const {
    mlir::Operation* op = ir::MakerBehindViews(x_.value());
    return op != nullptr && op->hasTrait<ir::Pointwise>();
  }

  // The distance between the first `count` neighbours along an axis, if it is the same for all.
  std::optional<int64_t> Stride(int axis, int64_t count = 2) const {
    ir::IndexSpace space({{std::min(count, sizes_[axis])}});
    const int64_t step = ElementCount(Dims(sizes_).drop_front(axis + 1));
    const ir::Position at = {space.Delinearize(space.Flat() * step, x_.shape())};
    return space.StrideOf(ir::FollowViews(space, x_.value(), at).flat, 0);
  }

  // Where several stored axes were flattened into this one: the last of them, if it is contiguous
  // and long enough to be a matrix's side.
  std::optional<int64_t> ContiguousPart(int axis) const {
    constexpr int64_t kLeastSide = 32;
    mlir::Value value = x_.value();
    if (auto conj = value.getDefiningOp<ir::ConjOp>()) value = conj.getX();
    // Flattening the last axis copies whole runs, which is cheap, and often wanted anyway.
    const bool is_last =
        (axis == kColumn) != isa_and_present<ir::TransposeOp>(value.getDefiningOp());
    if (is_last || Stride(axis) != 1 || Stride(axis, size(axis))) return std::nullopt;
    for (int64_t parts = 2; parts * kLeastSide <= size(axis); ++parts) {
      if (size(axis) % parts == 0 && Stride(axis, size(axis) / parts)) return size(axis) / parts;
    }
    return std::nullopt;
  }

 private:
  Val x_;
  std::array<int64_t, 3> sizes_;
};

// The axes batch, m, k and n in the order that the larger operand has them. The one that it lacks
// comes just before the last, so that its elements are reused in cache.
Shape StoredOrder(const Operand& a, const Operand& b) {
  const auto distance = [](const Operand& x, int axis) {
    const int64_t stride = std::abs(x.Stride(axis).value_or(0));
    return stride == 0 ? INT64_MAX : stride;
  };
  using Distances = std::array<int64_t, 4>;
  const Distances distances =
      a.size(kRow) > b.size(kColumn)
          ? Distances{distance(a, kBatch), distance(a, kRow), distance(a, kColumn), 0}
          : Distances{distance(b, kBatch), 0, distance(b, kRow), distance(b, kColumn)};
  Shape order = {0, 1, 2, 3};
  std::ranges::sort(order, {}, [&](int64_t axis) { return std::pair(-distances[axis], axis); });
  std::swap(order[2], order[3]);
  return order;
}

bool IsBetterAsSum(const Operand& a, const Operand& b, const Target& target) {
  // With a side this short, tiles save less than gathering each matrix's elements costs.
  constexpr int64_t kShortSide = 16, kLeastBatch = 8;
  const int64_t m = a.size(kRow), k = a.size(kColumn), n = b.size(kColumn);
  if (k == 1) return false;
  if (m == 1 || n == 1) {
    // A CPU has no other way. On a GPU, a matrix that is being computed need never reach memory.
    const Operand& matrix = m > n ? a : b;
    return m * n > 1 &&
           (target.stages_matmul_operands ? matrix.IsComputed() : matrix.Stride(kColumn) != 1);
  }
  return a.size(kBatch) >= kLeastBatch && a.Stride(kBatch) == 1 && b.Stride(kBatch) == 1 &&
         std::min({m, n, k}) <= kShortSide;
}

// Whether the result, perhaps with a bias or an activation, goes on with its last two axes swapped.
bool IsUsedTransposed(mlir::Value value) {
  while (!value.use_empty()) {
    mlir::Operation* user = *llvm::min_element(
        value.getUsers(),
        [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
    if (auto transpose = dyn_cast<ir::TransposeOp>(user)) {
      return transpose.getOrder().back() + 2 == std::ssize(transpose.getOrder());
    }
    if (!isa<ir::ReshapeOp>(user) && !user->hasTrait<ir::Pointwise>()) break;
    value = user->getResult(0);
  }
  return false;
}

// A linear layer on channels-first data flattens the batch into the rows, or for its weight's
// gradient into k, which would take a copy. Here the batch is taken out again.
Val Unflattened(ir::MatmulOp op, const Operand& a, const Operand& b) {
  const int64_t batch = a.size(kBatch), m = a.size(kRow), k = a.size(kColumn), n = b.size(kColumn);
  if (const std::optional<int64_t> rows = a.ContiguousPart(kRow)) {
    const Val left = Reshape(a.whole(), {batch, m / *rows, *rows, k});
    const Val right = Broadcast(Reshape(b.whole(), {batch, 1, k, n}), {batch, m / *rows, k, n});
    if (!IsUsedTransposed(op)) return Matmul(left, right);
    // Without the reshape, `simplify` would turn the product back.
    const Val turned = Matmul(Transpose(right), Transpose(left));
    return Transpose(Reshape(turned, {batch * m / *rows, n, *rows}));
  }
  std::optional<int64_t> depth = a.ContiguousPart(kColumn);
  if (!depth) depth = b.ContiguousPart(kRow);
  // The partial sums must be smaller than the copies that they spare.
  if (!depth || m * n > (m + n) * *depth) return {};
  return SplitK(a.whole(), b.whole(), k / *depth);
}

// A small result of long sums, such as a weight's gradient, gives a CPU's threads nothing to share
// but k. Each then sums the rows that it has just made.
Val SharedAlongK(const Operand& a, const Operand& b, const Target& target) {
  const int64_t m = a.size(kRow), k = a.size(kColumn), n = b.size(kColumn);
  const bool is_small = m * n * ByteSize(a.whole().dtype()) <= target.l2_bytes / 8;
  const bool has_threads = target.cores > 1 && !target.has_teams();
  if (!has_threads || a.size(kBatch) > 1 || m == 1 || n == 1 || !is_small) return {};
  const int64_t splits = BandsOfRows(k, target);
  // The partial sums must be smaller than the operands, and many of them smaller by half.
  const bool is_few = splits < target.parallelism();
  const bool sums_rows = a.Stride(kRow) == 1 && b.Stride(kColumn) == 1;
  if (splits == 1 || (is_few ? 1 : 2) * splits * m * n > (m + n) * k || (is_few && !sums_rows))
    return {};
  const int64_t lanes = target.vector_bytes / ByteSize(RealOf(a.whole().dtype()));
  // A loop's weight that lies in panels is shared out by those.
  if (LiesInPanels(b.Stride(kRow), b.Stride(kColumn, n), lanes)) return {};
  // Vectors run along the columns, so the longer side takes their place if they are too few.
  if (sums_rows && 2 * n <= lanes && m >= lanes) {
    return Transpose(SplitK(Transpose(b.whole()), Transpose(a.whole()), splits));
  }
  return SplitK(a.whole(), b.whole(), splits);
}

struct FollowLayouts : TargetPass<impl::FollowLayoutsBase<FollowLayouts>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    for (ir::MatmulOp op : ir::UnfusedOps<ir::MatmulOp>(getOperation())) {
      // A 16-bit product rounds once, which sums of products and of splits would not.
      if (ir::Is16BitFloat(ir::DTypeOf(op)) || ir::SizeOf(op) == 0 || ir::SizeOf(op.getLhs()) == 0)
        continue;
      ir::Builder builder(op);
      const Operand a(builder(op.getLhs())), b(builder(op.getRhs()));
      const Target machine = target().For(op);
      Val product = IsBetterAsSum(a, b, machine)
                        ? AsReduction(a.whole(), b.whole(), /*follows_layout=*/true)
                        : Unflattened(op, a, b);
      if (!product) product = SharedAlongK(a, b, machine);
      if (product) Replace(op, Reshape(product, ir::ShapeOf(op)));
    }
  }
};

}  // namespace

Val SplitK(Val a, Val b, int64_t splits) {
  const Operand left(a), right(b);
  const int64_t batch = left.size(kBatch), depth = left.size(kColumn) / splits;
  return Sum(Matmul(Transpose(Reshape(a, {batch, left.size(kRow), splits, depth}), {0, 2, 1, 3}),
                    Reshape(b, {batch, splits, depth, right.size(kColumn)})),
             1);
}

int64_t BandsOfRows(int64_t rows, const Target& target) {
  constexpr int64_t kFewestBands = 4, kAmpleRows = 128;
  const int64_t most = std::min(rows / kLeastDepth, 4 * target.parallelism());
  for (int64_t bands = target.parallelism(); bands <= most; ++bands) {
    if (rows % bands != 0) continue;
    while (rows % (2 * bands) == 0 && rows / (2 * bands) >= kAmpleRows) bands *= 2;
    return bands;
  }
  for (int64_t bands = std::min(most, target.parallelism()); bands >= kFewestBands; --bands) {
    if (rows % bands == 0) return bands;
  }
  return 1;
}

Val AsReduction(Val a, Val b, bool follows_layout) {
  constexpr int64_t kDepth = 2;
  const Operand left(a), right(b);
  const int64_t m = left.size(kRow), k = left.size(kColumn), n = right.size(kColumn);
  if (k == 1) return a * b;
  const Shape order = follows_layout ? StoredOrder(left, right) : Shape{0, 1, 2, 3};
  const auto places = mlir::invertPermutationVector(order);
  const Val products = Transpose(Reshape(a, {left.size(kBatch), m, k, 1}), order) *
                       Transpose(Reshape(b, {left.size(kBatch), 1, k, n}), order);
  return Transpose(Sum(products, places[kDepth]), places);
}

}  // namespace argand::passes
