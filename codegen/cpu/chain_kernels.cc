#include "codegen/cpu/chain_kernels.h"

#include "mlir/IR/Diagnostics.h"

#include "codegen/cpu/bands.h"
#include "codegen/cpu/matmul_tiling.h"
#include "codegen/scalarize.h"
#include "ir/checkpoints.h"
#include "ir/collectives.h"
#include "ir/indexing/position.h"
#include "ir/kernels.h"

namespace argand::codegen::cpu {
namespace {

using ir::Schedule;

// A band of this size leaves the second-level cache room for a few more.
constexpr int64_t kBandBytes = 64 << 10;

bool CanBeCut(const ir::Kernel& kernel) {
  ir::FusionOp fusion = kernel.front();
  const Schedule schedule = fusion.getSchedule();
  return kernel.size() == 1 && !ir::WritesState(fusion) &&
         (schedule <= Schedule::kScan || schedule == Schedule::kMatmul ||
          schedule == Schedule::kFft);
}

// Whether a band fills its vectors, and is worth packing a matmul's operand for.
bool IsEfficient(const Body& band) {
  constexpr int64_t kWidestVector = 16, kLeastSide = 32, kMostSharedBytes = 64 << 10;
  const int axis = band.band->axis;
  const ir::Axes& axes = band.space.axes();
  const int64_t inside =
      ir::CountPoints(llvm::ArrayRef(axes).drop_front(axis + 1), /*reduced=*/false);
  if (band.Has(Node::Kind::kProduct)) {
    if (axis == Products::kBatch) return true;
    const int other = axis == Products::kM ? Products::kN : Products::kM;
    return axes[axis].extent >= kLeastSide &&
           (axis == Products::kM || axes[axis].extent % kWidestVector == 0) &&
           axes[other].extent * axes[Products::kK].extent * ByteSize(Products(band).dtype()) <=
               kMostSharedBytes;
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
  explicit Chainer(mlir::func::FuncOp entry) : kernels_(ir::KernelsOf(entry)) {}

  void Run() {
    for (size_t head = 0; head < kernels_.size(); ++head) {
      const Chain chain = BestChain(head);
      if (chain.links.size() < 2) continue;
      Apply(chain, head);
      // The kernels that moved before the chain may start chains of their own.
      if (!ir::ChainOf(kernels_[head].front())) --head;
    }
  }

 private:
  const Body* WholeBody(const ir::Kernel& kernel) {
    if (!CanBeCut(kernel) || ir::ChainOf(kernel.front())) return nullptr;
    const auto [known, is_new] = bodies_.try_emplace(kernel.front());
    if (is_new)
      known->second =
          Scalarize(kernel.front(), ir::LoopsOf(kernel.front()), /*for_wide_vectors=*/false);
    return known->second ? &*known->second : nullptr;
  }

  Chain BestChain(size_t head) {
    ir::FusionOp fusion = kernels_[head].front();
    const int64_t bytes =
        llvm::sum_of(llvm::map_range(fusion.getOutputs(), ir::BytesOf), int64_t{0});
    const Body* whole = bytes >= kBandBytes ? WholeBody(kernels_[head]) : nullptr;
    Chain best;
    if (whole == nullptr) return best;
    int64_t points = ir::CountPoints(whole->space.axes(), /*reduced=*/false);
    for (int axis : whole->AxesWhere(/*reduced=*/false)) {
      const int64_t extent = whole->space.axes()[axis].extent;
      for (int64_t bands : BandCounts(extent, bytes)) {
        Chain chain = Refined(head, points, Grow(head, bands, points / bands));
        // More bands are tried first, and keep more threads busy.
        if (chain.saved_bytes > best.saved_bytes * 5 / 4) best = std::move(chain);
      }
      points /= extent;
    }
    return best;
  }

  // The first divisor from 16 on, and two below.
  static llvm::SmallVector<int64_t> BandCounts(int64_t extent, int64_t bytes) {
    constexpr int64_t kWanted = 16;
    // Little work could not keep more threads busy anyway.
    const int64_t fewest = bytes < 6 * kBandBytes ? 4 : 8;
    llvm::SmallVector<int64_t> counts;
    for (int64_t count = kWanted; count <= 4 * kWanted && counts.empty(); ++count) {
      if (extent % count == 0) counts.push_back(count);
    }
    for (int64_t count = kWanted - 1; count >= fewest && counts.size() < 3; --count) {
      if (extent % count == 0) counts.push_back(count);
    }
    return counts;
  }

  // Cuts large bands for as long as the chain holds together. Huge ones would gain nothing.
  Chain Refined(size_t head, int64_t points, Chain chain) {
    for (int64_t factor : {2, 3, 5}) {
      while (chain.largest_bytes > chain.bands * kBandBytes &&
             points % (factor * chain.bands) == 0) {
        Chain finer = Grow(head, factor * chain.bands, points / (factor * chain.bands));
        if (finer.saved_bytes < chain.saved_bytes * 4 / 5) break;
        chain = std::move(finer);
      }
    }
    return chain.largest_bytes > chain.bands * 64 * kBandBytes ? Chain() : chain;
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
          bands.Cut(kernels_[number].front(), step, [](mlir::Value) { return false; });
      if (!band || !IsEfficient(*band)) return false;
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
      const bool is_bucket = ir::CollectiveIn(kernels_[next].front()) != nullptr;
      bool is_late = is_bucket && has_late_bucket;
      for (ir::FusionOp fusion : kernels_[next]) {
        for (mlir::Value input : fusion.getInputs()) {
          is_late |= late.contains(input);
          if (!bands.Makes(input)) continue;
          bytes += ir::BytesOf(input);
          largest = std::max(largest, ir::BytesOf(input));
        }
      }
      // An earlier chain stays in one piece, so this one ends there.
      if (ir::ChainOf(kernels_[next].front())) break;
      // A chain holds all its tensors at once, which would undo a checkpoint.
      if (ir::RoundOf(kernels_[next].front()) != ir::RoundOf(kernels_[head].front())) break;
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
      for (ir::FusionOp fusion : kernels_[next]) late.insert_range(fusion.getOutputs());
    }
    llvm::erase_if(chain.followers,
                   [&](size_t number) { return number > chain.links.back().kernel; });
    return chain;
  }

  // The chain takes its last link's place, and its followers come next.
  void Apply(const Chain& chain, size_t head) {
    const size_t end = chain.links.back().kernel + 1;
    mlir::Operation* place = kernels_[end - 1].back()->getNextNode();
    std::vector<ir::Kernel> moved;
    for (auto [number, step] : chain.links) {
      ir::SetChain(kernels_[number].front(), {chains_, chain.bands, step});
      moved.push_back(std::exchange(kernels_[number], {}));
    }
    ++chains_;
    for (size_t number : chain.followers) moved.push_back(std::exchange(kernels_[number], {}));
    for (const ir::Kernel& kernel : moved) {
      for (ir::FusionOp fusion : kernel) fusion->moveBefore(place);
    }
    const auto gaps =
        std::ranges::remove(kernels_.begin() + head, kernels_.begin() + end, ir::Kernel());
    std::ranges::move(moved, gaps.begin());
  }

  std::vector<ir::Kernel> kernels_;
  std::map<mlir::Operation*, std::optional<Body>> bodies_;
  int64_t chains_ = 0;
};

class ChainKernels
    : public mlir::PassWrapper<ChainKernels, mlir::OperationPass<mlir::func::FuncOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChainKernels)

  llvm::StringRef getArgument() const override { return "chain-kernels"; }
  llvm::StringRef getDescription() const override {
    return "Let a CPU run neighbouring kernels band by band";
  }

  void runOnOperation() override {
    ir::DropChains(getOperation());
    if (failed(ir::VerifyKernels(getOperation()))) return signalPassFailure();
    // A fusion that cannot be emitted joins no chain, and is reported later.
    const mlir::ScopedDiagnosticHandler quiet(&getContext(), [](mlir::Diagnostic&) {});
    Chainer(getOperation()).Run();
  }
};

}  // namespace

std::unique_ptr<mlir::Pass> CreateChainKernels() { return std::make_unique<ChainKernels>(); }

}  // namespace argand::codegen::cpu
