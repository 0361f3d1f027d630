// Rewrites each transform into those that the target can run, without the lines that are all
// padding or that nothing reads.
//
//   slice(fft(x) over [0, 1], first 4 columns)   =>   fft(x @ roots of unity[:, :4]) over [0]
#include "llvm/Support/MathExtras.h"

#include "passes/fft/forms.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_LEGALIZEFFT
#include "passes/passes.h.inc"

namespace fft {
namespace {

// A transform runs in stages, on compact data: an axis is padded just before its stage, and cut
// down just after it, so no other stage sees the zeros or the unused bins.
class Stages {
 public:
  Stages(ir::FftOp op, const Target& target)
      : op_(op),
        target_(target),
        from_(ir::ShapeOf(op.getX())),
        to_(ir::ShapeOf(op.getResult())),
        given_(Support(op.getX())),
        kept_(Demand(op.getResult())) {
    for (int64_t axis : llvm::seq<int64_t>(std::ssize(to_))) {
      if (llvm::is_contained(op.getAxes(), axis)) continue;
      if (Count(given_[axis]) < Count(kept_[axis])) kept_[axis] = given_[axis];
      given_[axis] = kept_[axis];
    }
  }

  Val Build(Val x) {
    x = Compact(x, given_);
    for (const Problem& stage : Plan(x)) x = Run(stage, x);
    for (auto [axis, spans] : llvm::enumerate(kept_)) x = Expand(x, axis, spans, to_[axis]);
    return x;
  }

 private:
  Problem Over(Dims axes) {
    Problem problem = {op_.getTransform(), axes.vec(), SignalShape(op_)[axes.back()]};
    if (axes.back() != op_.getAxes().back()) problem.transform = problem.complex();
    return problem;
  }

  // The halved axis is the first to go forward, and the last to come back.
  llvm::SmallVector<Problem> Plan(Val x) {
    const Dims axes = op_.getAxes();
    llvm::SmallVector<Problem> stages;
    if (target_.Has(ir::Schedule::kFft)) {
      for (int64_t axis : axes) stages.push_back(Over(axis));
    } else if (axes.size() > 1 && PrefersProduct(Over(axes.back()), x)) {
      stages = {Over(axes.drop_back()), Over(axes.back())};
    } else {
      stages = {Over(axes)};
    }
    if (!ir::IsInverse(op_.getTransform())) std::ranges::reverse(stages);
    return stages;
  }

  Val Run(const Problem& stage, Val x) {
    if (stage.axes.size() == 1 && PrefersProduct(stage, x)) {
      return ByProduct(stage, x, given_[stage.axes[0]], kept_[stage.axes[0]], target_);
    }
    for (int64_t axis : stage.axes) x = Expand(x, axis, given_[axis], from_[axis]);
    x = target_.Has(ir::Schedule::kFft) ? ByKernels(stage, x, target_) : ByLibrary(stage, x);
    for (int64_t axis : stage.axes) x = Compact(x, axis, kept_[axis]);
    return x;
  }

  bool PrefersProduct(const Problem& stage, Val x) {
    // These bound the matrix, and the rounding error of a matmul's running sums.
    constexpr int64_t kMostTerms = 512, kMostElements = 64 << 10;
    const int64_t axis = stage.axes[0], given = Count(given_[axis]), kept = Count(kept_[axis]);
    if (given > kMostTerms || kept > kMostElements / given) return false;
    const int64_t real_bytes = ByteSize(RealOf(x.dtype()));
    const double instructions = ProductInstructions(stage, x, given_[axis], kept_[axis], target_);
    // A tile does two multiply-adds in the time of one of a transform's instructions, with its
    // loads and shuffles, and then some.
    if (target_.Has(ir::Schedule::kFft)) return instructions < 2 * KernelInstructions(stage);

    // cuFFT is bound by memory, to which the dropped numbers go and from which they come back.
    const int64_t dropped =
        (from_[axis] - given) * stage.from_parts() + (to_[axis] - kept) * stage.to_parts();
    const int64_t lines = x.size() / x.shape()[axis];
    const double launch = target_.launch_bytes;
    const double arithmetic = lines * instructions / target_.ops_per_byte;
    // cuBLAS needs a launch before it and one after. A generated product is slower but needs
    // neither, unless the transform's other axes must then be turned for cuFFT.
    constexpr double kGeneratedSlowdown = 3;
    const double generated = kGeneratedSlowdown * arithmetic + (op_.getAxes().size() > 1) * launch;
    return 2.0 * lines * dropped * real_bytes > std::min(arithmetic + 2 * launch, generated);
  }

  ir::FftOp op_;
  const Target& target_;
  const Dims from_, to_;
  Region given_, kept_;
};

struct LegalizeFft : TargetPass<impl::LegalizeFftBase<LegalizeFft>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    for (ir::FftOp op : ir::UnfusedOps<ir::FftOp>(getOperation())) {
      if (ir::SizeOf(op.getX()) == 0) continue;
      ir::Builder builder(op);
      Replace(op, Stages(op, target().For(op)).Build(builder(op.getX())));
    }
  }
};

}  // namespace
}  // namespace fft
}  // namespace argand::passes
