// Rewrites ops into the forms that a target's kernels are good at.
//
//   sum(x: [65536])   =>   sum(sum(reshape(x, [4, 16384]), axis 1), axis 0)
//   matmul(A, vector)   =>   sum(A * transpose(vector), axis 1)
#include <numeric>

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include "ir/indexing/matrix_view.h"
#include "ir/indexing/position.h"
#include "passes/convolution/rewrites.h"
#include "passes/legalize/rewrites.h"
#include "passes/target/gpu.h"
#include "passes/target/matmul_choice.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_LEGALIZEOPS
#include "passes/passes.h.inc"

namespace {

Val Combine(Reduction reduction, Val a, Val b) {
  switch (reduction) {
    case Reduction::kSum:
      return a + b;
    case Reduction::kProd:
      return a * b;
    case Reduction::kMax:
      return Max(a, b);
    case Reduction::kMin:
      return Min(a, b);
  }
}

// Accumulates in f32: bf16 has 8 significant bits, so a sum of ones would stall at 256.
Val Widened(ir::Builder& builder, mlir::Operation* op) {
  const auto operands = llvm::map_to_vector(
      op->getOperands(), [&](mlir::Value x) { return Convert(builder(x), DType::kF32); });
  return Convert(builder.Remake(op, operands), ir::DTypeOf(op->getResult(0)));
}

// conj(A) x = conj(A conj(x)). gemv cannot conjugate without transposing, and two vectors are
// cheaper to conjugate than a matrix.
Val WithPlainMatrix(Val a, Val b, Dims shape) {
  const int64_t rows = shape[shape.size() - 2];
  if ((rows == 1) == (shape.back() == 1) || !IsComplex(a.dtype())) return {};
  const std::optional<ir::MatrixView> matrix = ir::ViewAsMatrix((rows == 1 ? b : a).value());
  return matrix && matrix->conjugated ? Conj(Matmul(Conj(a), Conj(b))) : Val();
}

Val LegalizeMatmul(ir::Builder& builder, ir::MatmulOp op, const Target& target) {
  const Val a = builder(op.getLhs());
  const Val b = builder(op.getRhs());
  const Dims shape = ir::ShapeOf(op.getResult());
  if (!target.Has(Library::kCublas) && ir::Is16BitFloat(a.dtype())) return Widened(builder, op);
  const MatmulChoice choice = ChooseMatmul(op, target);
  switch (choice.form) {
    case MatmulChoice::Form::kLibrary:
      return WithPlainMatrix(a, b, shape);
    case MatmulChoice::Form::kTiles:
      return choice.splits > 1 ? Reshape(SplitK(a, b, choice.splits), shape) : Val();
    case MatmulChoice::Form::kReduction:
      return Reshape(AsReduction(a, b, /*follows_layout=*/false), shape);
  }
}

// The parts of a complex product depend on each other, so it cannot be two real reductions.
Val ProductByHalving(Val x, Dims axes) {
  for (int64_t axis : axes) {
    while (x.shape()[axis] > 1) {
      const int64_t half = x.shape()[axis] / 2;
      const Val pairs = Narrow(x, axis, 0, half) * Narrow(x, axis, half, half);
      x = x.shape()[axis] % 2 == 0 ? pairs
                                   : ir::Concat({pairs, Narrow(x, axis, 2 * half, 1)}, axis);
    }
  }
  return x;
}

// Into how many splits to cut each of a reduction's sums so that the machine is kept busy.
int64_t SplitsForThreads(ir::ReduceOp op, const Target& target) {
  constexpr int64_t kLeastWork = 16 << 10;  // Elements, below which a task is not worth having.
  constexpr int64_t kColumnsTogether = 32;
  const ir::Axes axes = ir::DomainOf(op);
  if (axes.empty()) return 1;
  const int64_t together = axes.back().reduced ? 1 : std::min(axes.back().extent, kColumnsTogether);
  const int64_t tasks = ir::SizeOf(op.getResult()) / together;
  const int64_t splits = std::min(target.parallelism(), ir::SizeOf(op.getX()) / kLeastWork) / tasks;
  // A bias's gradient on channels-first data: each example's part is summed in the chain that makes
  // it.
  if (axes.size() == 3 && axes[0].reduced && axes[2].extent >= kLeastWork / 16 &&
      target.cores > 1 && ir::BytesOf(op.getX()) > target.shared_cache_bytes) {
    return axes[0].extent;
  }
  const bool sums_rows = axes.size() == 2 && axes[0].reduced && together >= kColumnsTogether / 4;
  const int64_t bands = sums_rows ? BandsOfRows(axes[0].extent, target) : 1;
  return bands == 1 && splits >= 4 ? splits : bands;
}

// A block takes at least a row, or a sector's columns. A fusion usually moves several tensors of
// the size of the one that it reduces, so one well below a launch's worth deserves the whole GPU.
int64_t SplitsForTeams(ir::ReduceOp op, const Target& target) {
  constexpr int64_t kLeastBlockBytes = 8 << 10, kSplitElements = 4096, kPartOfLaunch = 16;
  const ir::Axes axes = ir::DomainOf(op);
  const int64_t bytes = ir::BytesOf(op.getX()), multiprocessors = target.cores;
  if (bytes < target.launch_bytes / kPartOfLaunch) return 1;
  const int64_t together =
      axes.back().reduced ? 1
                          : std::min(axes.back().extent, kSectorBytes / ByteSize(ir::DTypeOf(op)));
  const int64_t blocks = ir::SizeOf(op.getResult()) / together;
  if (blocks >= multiprocessors || bytes <= blocks * kLeastBlockBytes) return 1;
  return llvm::divideCeilSigned(
      std::clamp(ir::SizeOf(op.getX()) / kSplitElements, multiprocessors, 4 * target.parallelism()),
      blocks);
}

// Reduces splits of one of the axes side by side, and then their results, in a fixed order.
Val InTwoStages(Reduction reduction, Val x, Dims axes, int64_t axis, int64_t wanted) {
  const int64_t length = x.shape()[axis];
  const int64_t least = std::min(wanted, length);
  const int64_t splits =
      DivisorBetween(length, least, std::min(length, 4 * wanted)).value_or(least);
  const int64_t covered = length / splits * splits;
  const auto inner_axes =
      llvm::map_to_vector(axes, [&](int64_t a) { return a >= axis ? a + 1 : a; });

  Shape result = x.shape().vec();
  for (int64_t a : axes) result[a] = 1;
  const Val partial =
      Reduce(reduction, SplitAxis(Narrow(x, axis, 0, covered), axis, splits), inner_axes);
  const Val total = Reshape(Reduce(reduction, partial, axis), result);
  if (covered == length) return total;
  return Combine(reduction, total,
                 Reduce(reduction, Narrow(x, axis, covered, length - covered), axes));
}

// Cuts both of the last two axes, so that each split is a tile. A transposed operand is then read
// in whole sectors too. Null where the axes do not divide into such tiles.
Val InTiles(Val x, ir::ReduceOp op, int64_t wanted) {
  constexpr int64_t kColumns = 64, kLeastRows = 8;
  const int64_t last = x.rank() - 1, split = x.size() / ir::SizeOf(op) / wanted;
  if (op.getAxes().size() < 2 || op.getAxes().take_back(2).front() != last - 1) return {};
  const int64_t rows = std::gcd(x.shape()[last - 1], llvm::bit_floor<uint64_t>(split / kColumns));
  if (x.shape()[last] % kColumns != 0 || rows < kLeastRows || 2 * rows * kColumns <= split ||
      split < rows * kColumns) {
    return {};
  }
  const int64_t down = x.shape()[last - 1] / rows, across = x.shape()[last] / kColumns;
  const Val tiled = Regroup(x, last - 1, 2, {down, rows, across, kColumns});
  const Val partial = Reduce(op.getReduction(), tiled, {last, last + 2});
  return Reduce(op.getReduction(), Regroup(partial, last - 1, 4, {down, across}), op.getAxes());
}

// A GPU wants more splits than the outermost axis may have, so it cuts the longest run of axes.
Val InTwoStagesForTeams(Val x, ir::ReduceOp op, int64_t wanted) {
  if (const Val tiled = InTiles(x, op, wanted)) return tiled;
  Shape shape, axes;
  for (const ir::Axis& axis : ir::DomainOf(op)) {
    if (axis.reduced) axes.push_back(std::ssize(shape));
    shape.push_back(axis.extent);
  }
  const auto length = [&](int64_t axis) { return shape[axis]; };
  const int64_t axis = length(axes[0]) >= wanted ? axes[0] : std::ranges::max(axes, {}, length);
  return Reshape(InTwoStages(op.getReduction(), Reshape(x, shape), axes, axis, wanted),
                 ir::ShapeOf(op));
}

Val LegalizeReduce(ir::Builder& builder, ir::ReduceOp op, const Target& target) {
  const Val x = builder(op.getX());
  if (x.size() == ir::SizeOf(op.getResult())) return x;
  if (ir::Is16BitFloat(x.dtype())) return Widened(builder, op);
  if (IsComplex(x.dtype()) && op.getReduction() == Reduction::kProd) {
    return ProductByHalving(x, op.getAxes());
  }
  const int64_t splits = (target.has_teams() ? SplitsForTeams : SplitsForThreads)(op, target);
  if (splits == 1) return {};
  if (target.has_teams()) return InTwoStagesForTeams(x, op, splits);
  const int64_t outermost =
      *llvm::find_if(op.getAxes(), [&](int64_t a) { return x.shape()[a] > 1; });
  return InTwoStages(op.getReduction(), x, op.getAxes(), outermost, splits);
}

ir::Values ValuesOf(Val x) { return x ? ir::Values{x.value()} : ir::Values(); }
ir::Values ValuesOf(ir::Values all) { return all; }

// `kRewrite` takes a builder, the op, the machine and the settings.
template <typename Op, auto kRewrite, typename... Settings>
class Legalization : public mlir::OpRewritePattern<Op> {
 public:
  Legalization(mlir::MLIRContext* context, const Target& target, Settings... settings)
      : mlir::OpRewritePattern<Op>(context), target_(target), settings_(settings...) {}

  mlir::LogicalResult matchAndRewrite(Op op, mlir::PatternRewriter& rewriter) const override {
    // Ops inside fusions are settled, and `simplify` removes the empty ones.
    if (isa<ir::FusionOp>(op->getParentOp()) || ir::SizeOf(op->getOperand(0)) == 0) {
      return mlir::failure();
    }
    ir::Builder builder(op, rewriter.getListener());
    const ir::Values results =
        ValuesOf(kRewrite(builder, op, target_.For(op), std::get<Settings>(settings_)...));
    if (results.empty()) return mlir::failure();
    rewriter.replaceOp(op, results);
    return mlir::success();
  }

 private:
  const Target& target_;
  const std::tuple<Settings...> settings_;
};

struct LegalizeOps : TargetPass<impl::LegalizeOpsBase<LegalizeOps>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add<
        Legalization<ir::MatmulOp, LegalizeMatmul>, Legalization<ir::ReduceOp, LegalizeReduce>,
        Legalization<ir::GatherOp, LegalizeGather>, Legalization<ir::ScatterOp, LegalizeScatter>,
        Legalization<ir::ScanOp, LegalizeScan>, Legalization<ir::SortOp, LegalizeSort>,
        Legalization<ir::AttentionOp, LegalizeAttention>>(&getContext(), target());
    patterns.add<Legalization<ir::ConvolutionOp, LegalizeConvolution, Tf32>>(
        &getContext(), target(), Tf32{tf32, tf32_convolutions});
    if (failed(mlir::applyPatternsGreedily(getOperation(), std::move(patterns)))) {
      signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace argand::passes
