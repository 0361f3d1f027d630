// Makes it safe to update state in place, and lays the temporaries out in one arena.
#include "ir/collectives.h"
#include "ir/indexing/position.h"
#include "ir/kernels.h"
#include "ir/signature.h"
#include "passes/parallel/buckets.h"
#include "passes/passes.h"

namespace argand::passes {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/passes.h.inc"

namespace {

// Whether each point of the fusion reads only the element of the input that it would overwrite.
bool ReadsInStep(ir::FusionOp fusion, unsigned input) {
  const auto is_argument = [](mlir::Value value) { return isa<mlir::BlockArgument>(value); };
  for (mlir::Value result : fusion.getBody()->getTerminator()->getOperands()) {
    for (const ir::Read& read : ir::TraceReads(ir::LoopsOf(fusion), result, is_argument)) {
      if (read.source == fusion.getBody()->getArgument(input) && !read.in_step) return false;
    }
  }
  return true;
}

mlir::Value Snapshot(mlir::OpBuilder builder, mlir::Value state) {
  ir::FusionOp copy = ir::CreateFusion(builder, state.getLoc(), "snapshot", ir::Schedule::kLoop,
                                       {{ir::SizeOf(state)}}, state, state.getType());
  builder.setInsertionPointToEnd(copy.getBody());
  ir::YieldOp::create(builder, state.getLoc(), copy.getBody()->getArguments());
  return copy.getResult(0);
}

// The last kernel overwrites state while it runs. Where it would read an element that another of
// its threads may have replaced, as in x += reverse(x), it reads a copy.
void SnapshotHazards(mlir::func::FuncOp entry, const ir::Kernel& update) {
  for (mlir::Value result : ir::ReturnOf(entry)->getOperands()) {
    const mlir::Value state = ir::StorageOf(result);
    if (state == result) continue;
    auto writer = result.getDefiningOp<ir::FusionOp>();
    mlir::Value copy;
    for (mlir::OpOperand* use : llvm::to_vector(llvm::make_pointer_range(state.getUses()))) {
      auto reader = dyn_cast<ir::FusionOp>(use->getOwner());
      if (!reader || reader.getKernelAttr() != writer.getKernelAttr()) continue;
      if (reader == writer && ReadsInStep(reader, use->getOperandNumber())) continue;
      if (!copy) copy = Snapshot(mlir::OpBuilder(update.front()), state);
      use->set(copy);
    }
  }
}

struct Temporary {
  int64_t bytes;
  // The launches that write it and last read it.
  size_t first, last;
  // The most bytes that are live at any time of its life.
  int64_t crowd = 0;
  int64_t offset = 0;

  int64_t launches() const { return last - first + 1; }
};

// A tensor is a temporary, but a bucket's all lie in one, before their collectives and after.
class Temporaries {
 public:
  explicit Temporaries(mlir::func::FuncOp entry) {
    const std::vector<ir::Kernel> kernels = ir::KernelsOf(entry);
    for (const ir::Kernel& kernel : kernels) {
      if (ir::CollectiveIn(kernel.front())) AddBucket(kernel);
    }
    for (auto [time, kernel] : llvm::enumerate(kernels)) {
      for (ir::FusionOp fusion : kernel) {
        for (mlir::Value input : fusion.getInputs()) Touch(input, time);
        for (mlir::Value output : fusion.getOutputs()) {
          const bool is_result = llvm::is_contained(output.getUsers(), ir::ReturnOf(entry));
          if (!is_result && !ir::StaysInChain(output) && !homes_.contains(output))
            homes_[output] = {Add(ir::BytesOf(output)), 0};
          Touch(output, time);
        }
      }
    }
  }

  std::vector<Temporary>& all() { return all_; }

  int64_t OffsetOf(mlir::Value value) const {
    const auto home = homes_.find(value);
    if (home == homes_.end()) return ir::kNotInArena;
    return all_[home->second.temporary].offset + home->second.offset;
  }

 private:
  struct Home {
    size_t temporary;
    int64_t offset;
  };

  size_t Add(int64_t bytes) {
    // The alignment that cuBLAS prefers, and a multiple of every cache line.
    constexpr int64_t kAlignment = 256;
    all_.push_back({static_cast<int64_t>(llvm::alignTo(bytes, kAlignment)), SIZE_MAX, 0});
    return all_.size() - 1;
  }

  void AddBucket(const ir::Kernel& bucket) {
    const llvm::SmallVector<int64_t> offsets = OffsetsIn(bucket);
    const size_t temporary = Add(offsets.back());
    for (auto [section, offset] : llvm::zip_first(bucket, offsets)) {
      homes_[section->getOperand(0)] = {temporary, offset};
      homes_[section->getResult(0)] = {temporary, offset};
    }
  }

  void Touch(mlir::Value value, size_t time) {
    const auto home = homes_.find(value);
    if (home == homes_.end()) return;
    Temporary& temporary = all_[home->second.temporary];
    temporary.first = std::min(temporary.first, time);
    temporary.last = time;
  }

  std::vector<Temporary> all_;
  llvm::DenseMap<mlir::Value, Home> homes_;
};

// Each in turn at the lowest offset that is free for all its life. Returns the arena's size.
int64_t PlaceInOrder(llvm::ArrayRef<Temporary*> order) {
  // Neighbours with the same life are one entry, so that thousands of a kernel's results cost no
  // more to pass than one.
  std::vector<Temporary> by_offset;
  int64_t arena_bytes = 0;
  for (Temporary* next : order) {
    next->offset = 0;
    Temporary* below = nullptr;
    for (Temporary& placed : by_offset) {
      if (placed.offset >= next->offset + next->bytes) break;
      if (placed.first > next->last || next->first > placed.last) continue;
      if (placed.offset + placed.bytes <= next->offset) continue;
      next->offset = placed.offset + placed.bytes;
      below = &placed;
    }
    if (below != nullptr && below->first == next->first && below->last == next->last) {
      below->bytes += next->bytes;
    } else {
      by_offset.insert(std::ranges::upper_bound(by_offset, next->offset, {}, &Temporary::offset),
                       *next);
    }
    arena_bytes = std::max(arena_bytes, next->offset + next->bytes);
  }
  return arena_bytes;
}

// Largest first suits most steps. Where that leaves holes, the most crowded launches go first.
int64_t Place(std::vector<Temporary>& temporaries) {
  const auto all = llvm::to_vector(llvm::make_pointer_range(temporaries));
  llvm::SmallVector<int64_t> live(1);
  for (const Temporary* t : all) {
    live.resize(std::max(live.size(), t->last + 1));
    for (size_t time = t->first; time <= t->last; ++time) live[time] += t->bytes;
  }
  for (Temporary* t : all) t->crowd = *std::max_element(&live[t->first], &live[t->last] + 1);

  const auto sorted = [&](auto key) {
    auto order = all;
    std::ranges::sort(order, {}, [&](const Temporary* t) { return std::pair(key(*t), t); });
    return order;
  };
  const std::array orders = {
      sorted([](const Temporary& t) { return -t.bytes; }),
      sorted([](const Temporary& t) { return std::pair(-t.crowd, -t.bytes); }),
      sorted([](const Temporary& t) { return std::pair(-t.crowd, -t.launches()); })};
  llvm::SmallVector<int64_t> sizes;
  for (const auto& order : orders) {
    sizes.push_back(PlaceInOrder(order));
    if (sizes.back() == *llvm::max_element(live)) return sizes.back();
  }
  return PlaceInOrder(orders[llvm::min_element(sizes) - sizes.begin()]);
}

class PlanMemory : public impl::PlanMemoryBase<PlanMemory> {
 public:
  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (failed(ir::VerifyKernels(entry))) return signalPassFailure();
    if (const std::vector<ir::Kernel> kernels = ir::KernelsOf(entry); !kernels.empty()) {
      SnapshotHazards(entry, kernels.back());
    }

    Temporaries temporaries(entry);
    mlir::Builder builder(entry);
    entry->setAttr(ir::kArenaBytesAttr, builder.getI64IntegerAttr(Place(temporaries.all())));
    for (ir::FusionOp fusion : entry.getOps<ir::FusionOp>()) {
      const auto offsets = llvm::map_to_vector(
          fusion.getOutputs(), [&](mlir::Value output) { return temporaries.OffsetOf(output); });
      fusion->setAttr(ir::kOffsetsAttr, builder.getDenseI64ArrayAttr(offsets));
    }
  }
};

}  // namespace
}  // namespace argand::passes
