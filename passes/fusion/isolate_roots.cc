// Marks the values that must be roots: results, sums, and what libraries and loops read and write.
// A reader that needs its own copy of a value, or of the views of one, gets it.
//
//   matmul(transpose(exp(x)), w)   =>   matmul {root}(its own transpose(exp {root}(x)), w)
#include "ir/collectives.h"
#include "ir/indexing/matrix_view.h"
#include "ir/indexing/position.h"
#include "ir/plan/nodes.h"
#include "ir/signature.h"
#include "passes/fusion/special_kernels.h"
#include "passes/library/routines.h"
#include "passes/target/panels.h"
#include "passes/target/solver_choice.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_ISOLATEROOTS
#include "passes/passes.h.inc"

namespace {

// A reshape to the same shape: a value of its own, for a kernel to write somewhere else.
mlir::Value CopyFor(mlir::OpOperand& use) {
  mlir::OpBuilder builder(use.getOwner());
  use.set(ir::ReshapeOp::create(builder, use.get().getLoc(), use.get().getType(), use.get()));
  return use.get();
}

bool IsReadableInPlace(const std::optional<ir::MatrixView>& view, const Target& target) {
  if (!view || !target.Has(Library::kCublas)) return view.has_value();
  // gemv cannot conjugate its vector.
  if (view->conjugated && (view->rows == 1 || view->columns == 1)) return false;
  // cuBLAS conjugates only while it transposes, and it sees a row-major matrix transposed.
  return view->batch_stride.value_or(-1) >= 0 &&
         (view->LeadingDimension() || (!view->conjugated && view->Transposed().LeadingDimension()));
}

mlir::LogicalResult VerifyFusible(mlir::Operation& op, const Target& target) {
  if (isa<plan::BarrierOp>(op) || ir::IsControlFlow(&op)) return mlir::success();
  if (auto composite = dyn_cast<ir::CompositeOp>(op)) {
    if (IsElementwise(composite)) return mlir::success();
    return ir::Reject(&op) << "cannot be fused; inline-composites comes first";
  }
  if (!isa<ir::Primitive>(op) || isa<ir::LiteralOp, ir::StopGradientOp>(op)) {
    return ir::Reject(&op)
           << "cannot be fused; infer-dtypes and autodiff come first, and only once";
  }
  if (ir::IsCollective(&op) && !ir::HasBucket(&op)) {
    return ir::Reject(&op) << "cannot be fused; bucket-collectives comes first";
  }
  const bool needs_routine = isa<ir::SortOp, ir::ConvolutionOp, ir::ExternalOp>(op) ||
                             (op.hasTrait<ir::Solver>() && !IsGeneratedSolver(&op, target));
  if (needs_routine && RoutineFor(&op, target) == nullptr) {
    return ir::Reject(&op) << "cannot be fused for " << target.architecture
                           << "; legalize comes first";
  }
  if (llvm::any_of(op.getOperands(), ir::IsEmpty) && llvm::none_of(op.getResults(), ir::IsEmpty)) {
    return ir::Reject(&op) << "cannot be fused with an empty operand; simplify comes first";
  }
  return mlir::success();
}

class Isolator {
 public:
  Isolator(mlir::Block& block, const Target& target)
      : block_(block), target_(target), roots_(Roots::TakeFrom(block)) {}

  void Run(FastMath fast_math) {
    const auto ops = llvm::make_pointer_range(block_);
    for (mlir::Operation* op : llvm::filter_to_vector(ops, ir::IsCollective)) IsolateCollective(op);
    for (mlir::OpOperand& result : block_.getTerminator()->getOpOperands()) IsolateResult(result);
    for (auto op : block_.getOps<ir::AttentionOp>())
      roots_.Add(*attention_results_.insert(IsolateAttention(op)).first);
    for (mlir::Operation& op : block_) Isolate(op);
    if (target_.Has(Library::kCublas)) IsolateActivations(block_, fast_math, roots_);
    ir::EraseDeadOps(block_, [&](mlir::Operation* dead) {
      for (mlir::Value result : dead->getResults()) roots_.Remove(result);
      return false;
    });
    for (ir::FftOp fft : block_.getOps<ir::FftOp>()) IsolateTransform(fft);
    roots_.Mark();
  }

 private:
  bool IsSource(mlir::Value value) const { return roots_.IsSource(value); }

  void Isolate(mlir::Operation& op) {
    if (IsOpaque(&op, target_)) return IsolateOpaque(op);
    if (isa<ir::ReduceOp, ir::MatmulOp, ir::ScanOp, ir::ScatterOp, ir::MergeOp, ir::CheckIndexOp>(
            op))
      roots_.Add(op.getResult(0));
    if (auto window = dyn_cast<ir::WindowOp>(op)) StoreIfFlattened(window.getX());
    if (!isa<ir::MatmulOp>(op) || (target_.stages_matmul_operands && !RoutineFor(&op, target_)))
      return;
    for (mlir::OpOperand& operand : op.getOpOperands()) IsolateMatmulOperand(operand);
  }

  // A collective works in place, so it gets a copy of its operand. The copy goes right after the op
  // that makes the operand, so that one kernel computes both.
  void IsolateCollective(mlir::Operation* op) {
    mlir::Operation* maker = op->getOperand(0).getDefiningOp();
    const mlir::Value copy = CopyFor(op->getOpOperand(0));
    if (maker != nullptr && !ir::IsCollective(maker)) copy.getDefiningOp()->moveAfter(maker);
    roots_.Add(copy);
    roots_.Add(op->getResult(0));
  }

  void IsolateResult(mlir::OpOperand& result) {
    const mlir::Value value = result.get();
    auto entry = dyn_cast<mlir::func::FuncOp>(block_.getParentOp());
    const ir::Port port = entry ? ir::ResultPort(entry, result.getOperandNumber()) : ir::Port();
    if (ir::SizeOf(value) == 0) {
      ir::Builder builder(value.getLoc(), mlir::OpBuilder(result.getOwner()));
      result.set(builder.Constant(Array(ir::DTypeOf(value), ir::ShapeOf(value).vec())).value());
    } else if (port.is_state) {
      if (!ir::IsState(entry, value, port.name)) roots_.Add(CopyFor(result));
    } else {
      const bool taken = IsSource(value) || value.getDefiningOp<ir::ConstantOp>();
      roots_.Add(taken ? CopyFor(result) : value);
    }
  }

  // A routine needs only an operand's address, so it looks through a reshape.
  void IsolateOpaque(mlir::Operation& op) {
    for (mlir::Value result : op.getResults()) roots_.Add(result);
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      auto reshape = operand.get().getDefiningOp<ir::ReshapeOp>();
      const bool looks_through = reshape && IsSource(reshape.getX()) && !ir::IsControlFlow(&op);
      ReadInPlace(operand, looks_through ? reshape.getX() : operand.get());
    }
  }

  // Sliding along several axes at once would take a division for each element that is read.
  void StoreIfFlattened(mlir::Value windowed) {
    auto reshape = windowed.getDefiningOp<ir::ReshapeOp>();
    if (reshape && ir::ShapeOf(windowed).size() == 1 && !IsSource(reshape.getX())) {
      roots_.Add(windowed);
    }
  }

  // The source that a matmul's operand is windows or panels of, if vectors can read them where they
  // lie.
  mlir::Value SourceOfPieces(mlir::OpOperand& operand) const {
    constexpr int kRow = 1, kColumn = 2;
    const mlir::Value value = operand.get();
    const Dims shape = ir::ShapeOf(value);
    ir::IndexSpace space(
        {{ElementCount(shape.drop_back(2))}, {shape[shape.size() - 2]}, {shape.back()}});
    const auto [source, flat, views] =
        ir::FollowViews(space, value, ir::OwnPosition(space, value), roots_.sources());
    const int64_t lanes = target_.vector_bytes / ByteSize(RealOf(ir::DTypeOf(value)));
    const bool has_panels =
        operand.getOperandNumber() == 1 &&
        LiesInPanels(space.StrideOf(flat, kRow), space.StrideOf(flat, kColumn), lanes);
    if (!IsSource(source) || !(has_panels || llvm::any_of(views, llvm::IsaPred<ir::WindowOp>)))
      return nullptr;
    // The left operand is read an element at a time, and the right one in vectors.
    const bool readable =
        operand.getOperandNumber() == 0 || space.NearOffsets(flat, kColumn, lanes, lanes);
    return readable ? source : nullptr;
  }

  // What a left operand is a permutation of, if a CPU's tiles read each of its elements only once
  // or twice. They do so one at a time, at any address, which is quicker than a copy.
  mlir::Value PermutedSource(mlir::OpOperand& operand) const {
    constexpr int64_t kMostColumns = 8;
    const Dims right = ir::ShapeOf(operand.getOwner()->getOperand(1)).take_back(2);
    if (!target_.has_simd || operand.getOperandNumber() != 0 ||
        std::ranges::max(right) > kMostColumns)
      return nullptr;
    mlir::Value source = operand.get();
    while (isa_and_present<ir::ReshapeOp, ir::TransposeOp, ir::ConjOp>(source.getDefiningOp()) &&
           !IsSource(source)) {
      // Another reader may need a copy, which then serves both.
      if (!source.hasOneUse()) return nullptr;
      source = source.getDefiningOp()->getOperand(0);
    }
    return source;
  }

  void IsolateMatmulOperand(mlir::OpOperand& operand) {
    if (const mlir::Value source = target_.has_simd ? SourceOfPieces(operand) : nullptr) {
      return ReadInPlace(operand, source);
    }
    const std::optional<ir::MatrixView> view = ir::ViewAsMatrix(
        operand.get(), [&](mlir::Value x) { return attention_results_.contains(x); });
    if (IsReadableInPlace(view, target_)) return ReadInPlace(operand, view->stored);
    if (const mlir::Value source = PermutedSource(operand)) return ReadInPlace(operand, source);
    // A matmul turns its operands in registers, for less than the kernel that stores them could.
    auto transpose = operand.get().getDefiningOp<ir::TransposeOp>();
    if (transpose && target_.has_simd &&
        transpose.getOrder().take_back(2).front() + 1 == std::ssize(transpose.getOrder())) {
      return ReadInPlace(operand, transpose.getX());
    }
    roots_.Add(operand.get());
  }

  // Puts `stored` in memory, and gives `operand` its own copy of the views in between.
  void ReadInPlace(mlir::OpOperand& operand, mlir::Value stored) {
    // A shared view might be stored for another user's sake, in a layout that this one cannot read.
    mlir::OpOperand* use = &operand;
    while (use->get() != stored) {
      mlir::Operation* copy = mlir::OpBuilder(use->getOwner()).clone(*use->get().getDefiningOp());
      use->set(copy->getResult(0));
      use = &copy->getOpOperand(0);
    }
    if (IsSource(stored)) return;
    roots_.Add(stored.getDefiningOp<ir::ConstantOp>() ? CopyFor(*use) : stored);
  }

  void IsolateTransform(ir::FftOp fft) {
    const bool is_generated = target_.Has(ir::Schedule::kFft);
    if (!IsSource(fft)) roots_.Add(is_generated ? UsedBins(fft) : fft.getResult());
    if (is_generated) return;
    const mlir::Value stored = ir::BeforeReshapesUntil(fft.getX(), roots_.sources());
    // cuFFT reads memory, and destroys the operand of an irfft.
    if (fft.getTransform() == ir::Transform::kIrfft) {
      roots_.Add(CopyFor(fft.getXMutable()));
    } else if (!IsSource(stored)) {
      roots_.Add(stored);
    }
  }

  mlir::Block& block_;
  const Target& target_;
  Roots roots_;
  // What attention's kernels write. No reader may look through these to the op.
  llvm::DenseSet<mlir::Value> attention_results_;
};

struct IsolateRoots : TargetPass<impl::IsolateRootsBase<IsolateRoots>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    for (mlir::Block* block : ir::BlocksOf(getOperation())) {
      const Target machine = target().For(block->getParentOp());
      for (mlir::Operation& op : block->without_terminator()) {
        if (failed(VerifyFusible(op, machine))) return signalPassFailure();
      }
      Isolator(*block, machine).Run({tf32, relu_drops_nan});
    }
  }
};

}  // namespace
}  // namespace argand::passes
