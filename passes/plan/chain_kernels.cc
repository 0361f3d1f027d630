// Lets neighbouring kernels run band by band, so that what passes between them stays in one core's
// cache, and the threads need not wait for each other in between.
//
//   launch { h = x @ W }; launch { y = norm(h) }   =>   chain of 16 bands { h; y }, each band
//                                                       taking 1/16 of the rows through both
#include "ir/collectives.h"
#include "ir/indexing/position.h"
#include "ir/loops/scalarize.h"
#include "ir/plan/nodes.h"
#include "passes/plan/bands.h"
#include "passes/target/op_cycles.h"
#include "passes/target/target_pass.h"

namespace argand::passes {

#define GEN_PASS_DEF_CHAINKERNELS
#include "passes/passes.h.inc"

namespace {

using ir::Node;
using ir::Schedule;

// The fusion of a launch that could be cut into bands, or null.
ir::FusionOp CuttableFusionOf(mlir::Operation* step) {
  const plan::Sections sections = plan::SectionsOf(step);
  if (!isa<plan::LaunchOp>(step) || sections.size() > 1 || plan::WritesState(step)) return nullptr;
  ir::FusionOp fusion = sections.front();
  const auto whole = {Schedule::kScatter, Schedule::kAttention, Schedule::kSolver};
  return llvm::is_contained(whole, fusion.getSchedule()) ? nullptr : fusion;
}

// Whether a band fills its vectors, and is worth packing a matmul's operand for. That operand is
// read by every band, so it may be no larger than one.
bool IsEfficient(const Body& band, int64_t band_bytes) {
  constexpr int64_t kWidestVector = 16, kLeastSide = 32;
  constexpr int kBatch = 0, kM = 1, kN = 2, kK = 3;
  const int axis = band.band->axis;
  const ir::Axes& axes = band.space.axes();
  const int64_t inside =
      ir::CountPoints(llvm::ArrayRef(axes).drop_front(axis + 1), /*reduced=*/false);
  if (const auto products = band.NodesOf(Node::Kind::kProduct); !products.empty()) {
    if (axis == kBatch) return true;
    const bool differs_by_batch = (products.front()->operands[axis == kM]->axes >> kBatch & 1) != 0;
    const int64_t shared = axes[axis == kM ? kN : kM].extent * axes[kK].extent *
                           (differs_by_batch ? axes[kBatch].extent : 1);
    return axes[axis].extent >= kLeastSide &&
           (axis == kM || axes[axis].extent % kWidestVector == 0) &&
           shared * ByteSize(products.front()->dtype) <= band_bytes;
  }
  if (inside == 1 &&
      (axes[axis].extent % kWidestVector != 0 || (axis > 0 && axes[axis].extent < kLeastSide)))
    return false;
  // A transform has a line in each lane.
  int64_t lines = ir::CountPoints(axes, /*reduced=*/false);
  for (int number : band.AxesWhere(/*reduced=*/false)) {
    if (band.HasBinsAlong(number)) lines /= axes[number].extent;
  }
  return !band.Has(Node::Kind::kFft) || lines >= kWidestVector;
}

struct Chain {
  struct Link {
    size_t kernel;
    int64_t step;
  };

  int64_t bands = 0;
  llvm::SmallVector<Link> links;
  // The kernels in between that need the chain's results, and so run after it.
  llvm::SmallVector<size_t> followers;
  int64_t saved_bytes = 0;
  // Of the tensors that pass between its kernels.
  int64_t largest_bytes = 0;
};

class Chainer {
 public:
  // A band leaves the second-level cache room for a few more.
  Chainer(mlir::Block& block, const Target& target)
      : end_(block.getTerminator()),
        kernels_(plan::StepsOf(block)),
        target_(target),
        band_bytes_(target.l2_bytes / 8) {}

  void Run() {
    for (size_t head = 0; head < kernels_.size(); ++head) {
      const Chain chain = BestChain(head);
      if (chain.links.size() < 2) continue;
      Accept(chain, head);
      // The kernels that moved before the chain may start chains of their own.
      if (!chain_of_.contains(kernels_[head])) --head;
    }
    Rewrite();
  }

 private:
  const Body* WholeBody(mlir::Operation* kernel) {
    const ir::FusionOp fusion = CuttableFusionOf(kernel);
    if (!fusion || chain_of_.contains(kernel)) return nullptr;
    const auto [known, is_new] = bodies_.try_emplace(kernel);
    if (is_new) known->second = Scalarize(fusion, ir::LoopsOf(fusion), /*for_wide_vectors=*/false);
    return known->second->misfit ? nullptr : &*known->second;
  }

  Chain BestChain(size_t head) {
    const int64_t bytes = ir::TotalBytes(kernels_[head]->getResults());
    const Body* whole = bytes >= band_bytes_ ? WholeBody(kernels_[head]) : nullptr;
    Chain best;
    if (whole == nullptr) return best;
    int64_t points = ir::CountPoints(whole->space.axes(), /*reduced=*/false);
    for (int axis : whole->AxesWhere(/*reduced=*/false)) {
      const int64_t extent = whole->space.axes()[axis].extent;
      for (int64_t bands : BandCounts(extent, bytes)) {
        Chain chain = Refined(head, points, Grow(head, bands, points / bands));
        // More bands are tried first, and keep more threads busy.
        if (Gain(chain) > Gain(best) * 5 / 4) best = std::move(chain);
      }
      points /= extent;
    }
    return best;
  }

  // In cycles of one core. Cores that get no band are idle, but most machines have fewer than the
  // plan is made for.
  double Gain(const Chain& chain) const {
    constexpr double kBytesPerCycle = 8, kCyclesPerBarrier = 16000, kUsualCores = 4;
    if (chain.links.size() < 2) return 0;
    double cycles = 0;
    for (const Chain::Link& link : chain.links) cycles += CyclesOf(kernels_[link.kernel], target_);
    const double idle = std::max(1.0 / chain.bands - 1.0 / target_.most_threads(), 0.0);
    return chain.saved_bytes / kBytesPerCycle + (chain.links.size() - 1) * kCyclesPerBarrier -
           cycles * idle * kUsualCores;
  }

  // The first divisor that gives each core a band, and the two below it. Before them, for a large
  // tensor, comes one for the most threads.
  llvm::SmallVector<int64_t> BandCounts(int64_t extent, int64_t bytes) const {
    // Little work could not keep more threads busy anyway.
    const bool is_small = bytes < 6 * band_bytes_;
    const int64_t fewest = std::max<int64_t>(target_.cores / (is_small ? 4 : 2), 2);
    llvm::SmallVector<int64_t> counts;
    if (const auto count =
            DivisorBetween(extent, std::max<int64_t>(target_.cores, 2), 4 * target_.cores)) {
      counts.push_back(*count);
    }
    for (int64_t count = target_.cores - 1; count >= fewest && counts.size() < 3; --count) {
      if (extent % count == 0) counts.push_back(count);
    }
    const auto more =
        is_small ? std::nullopt : DivisorBetween(extent, target_.most_threads(), 4 * target_.cores);
    if (more && !llvm::is_contained(counts, *more)) counts.insert(counts.begin(), *more);
    return counts;
  }

  // Cuts large bands for as long as the chain holds together. Huge ones would gain nothing.
  Chain Refined(size_t head, int64_t points, Chain chain) {
    for (int64_t factor : {2, 3, 5}) {
      while (chain.largest_bytes > chain.bands * band_bytes_ &&
             points % (factor * chain.bands) == 0) {
        Chain finer = Grow(head, factor * chain.bands, points / (factor * chain.bands));
        if (finer.saved_bytes < chain.saved_bytes * 4 / 5) break;
        chain = std::move(finer);
      }
    }
    return chain.largest_bytes > chain.bands * 128 * band_bytes_ ? Chain() : chain;
  }

  Chain Grow(size_t head, int64_t count, int64_t first_step) {
    // These bound the search, and the scratch of a thread.
    constexpr size_t kMostGap = 48, kMostLinks = 96;
    Chain chain{.bands = count};
    Bands bands(count);
    llvm::DenseSet<mlir::Value> late;
    // Buckets keep their order.
    bool has_late_bucket = false;
    const auto join = [&](size_t number, int64_t step) {
      const auto band =
          bands.Cut(CuttableFusionOf(kernels_[number]), step, [](mlir::Value) { return false; });
      if (!band || !IsEfficient(*band, band_bytes_)) return false;
      bands.Add(*band);
      chain.links.push_back({number, step});
      return true;
    };
    if (!join(head, first_step)) return chain;
    for (size_t next = head + 1;
         next < kernels_.size() && next <= chain.links.back().kernel + kMostGap &&
         chain.links.size() < kMostLinks;
         ++next) {
      int64_t bytes = 0, largest = 0;
      const bool is_bucket = ir::CollectiveIn(kernels_[next]) != nullptr;
      // Whether it needs a kernel that has to run after the chain.
      bool is_late = is_bucket && has_late_bucket;
      for (mlir::Value input : plan::InputsOf(kernels_[next])) {
        is_late |= late.contains(input);
        if (!bands.Makes(input)) continue;
        bytes += ir::BytesOf(input);
        largest = std::max(largest, ir::BytesOf(input));
      }
      // An earlier chain is not cut in two. And a chain holds all its tensors at once, so across a
      // barrier it would undo a checkpoint.
      if (chain_of_.contains(kernels_[next]) || isa<plan::BarrierOp>(kernels_[next])) break;
      if (bytes == 0 && !is_late) continue;
      const Body* whole = is_late ? nullptr : WholeBody(kernels_[next]);
      const std::optional<int64_t> step =
          whole != nullptr ? bands.StepToFollow(*whole) : std::nullopt;
      if (step && join(next, *step)) {
        chain.saved_bytes += bytes;
        chain.largest_bytes = std::max(chain.largest_bytes, largest);
        continue;
      }
      chain.followers.push_back(next);
      has_late_bucket |= is_bucket;
      late.insert_range(kernels_[next]->getResults());
    }
    llvm::erase_if(chain.followers,
                   [&](size_t number) { return number > chain.links.back().kernel; });
    return chain;
  }

  // The chain takes its last link's place, and its followers come next.
  void Accept(const Chain& chain, size_t head) {
    const size_t end = chain.links.back().kernel + 1;
    std::vector<mlir::Operation*> moved;
    for (const Chain::Link& link : chain.links) {
      chain_of_[moved.emplace_back(std::exchange(kernels_[link.kernel], nullptr))] = chains_.size();
    }
    chains_.push_back(chain);
    for (size_t number : chain.followers) moved.push_back(std::exchange(kernels_[number], nullptr));
    const auto gaps = std::ranges::remove(kernels_.begin() + head, kernels_.begin() + end, nullptr);
    std::ranges::move(moved, gaps.begin());
  }

  // Runs after all chains are chosen, because it replaces the values that `bodies_` refer to.
  void Rewrite() {
    mlir::Builder builder(end_);
    for (llvm::ArrayRef rest = kernels_; !rest.empty();) {
      if (!chain_of_.contains(rest.front())) {
        rest.consume_front()->moveBefore(end_);
        continue;
      }
      const Chain& chain = chains_[chain_of_.at(rest.front())];
      const auto steps = llvm::map_to_vector(chain.links, std::mem_fn(&Chain::Link::step));
      plan::Gather(plan::ChainOp::getOperationName(), plan::Dissolve(rest.take_front(steps.size())),
                   end_,
                   {{"bands", builder.getI64IntegerAttr(chain.bands)},
                    {"steps", builder.getDenseI64ArrayAttr(steps)}});
      rest = rest.drop_front(steps.size());
    }
  }

  mlir::Operation* end_;
  // The block's steps, in their new order.
  std::vector<mlir::Operation*> kernels_;
  const Target& target_;
  const int64_t band_bytes_;
  std::map<mlir::Operation*, std::optional<Body>> bodies_;
  std::vector<Chain> chains_;
  llvm::DenseMap<mlir::Operation*, size_t> chain_of_;
};

struct ChainKernels : TargetPass<impl::ChainKernelsBase<ChainKernels>> {
  using TargetPass::TargetPass;

  void runOnOperation() override {
    if (target().l2_bytes == 0) return markAllAnalysesPreserved();
    if (failed(plan::VerifyPlan(getOperation()))) return signalPassFailure();
    for (mlir::Block* block : ir::BlocksOf(getOperation())) {
      if (ir::IsResident(block->getParentOp()) || !block->getOps<plan::ChainOp>().empty()) continue;
      Chainer(*block, target()).Run();
    }
  }
};

}  // namespace
}  // namespace argand::passes
