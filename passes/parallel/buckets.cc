#include "passes/parallel/buckets.h"

#include <map>

#include "ir/checkpoints.h"
#include "ir/collectives.h"

namespace argand::passes {
namespace {

mlir::Operation* LastSectionOf(ir::FusionOp fusion) {
  auto next = dyn_cast<ir::FusionOp>(fusion->getNextNode());
  while (next && next.getKernelAttr() == fusion.getKernelAttr()) {
    fusion = std::exchange(next, dyn_cast<ir::FusionOp>(next->getNextNode()));
  }
  return fusion;
}

}  // namespace

std::optional<int64_t> BucketFedBy(ir::FusionOp fusion) {
  std::optional<int64_t> first;
  for (mlir::Operation* user : fusion->getUsers()) {
    auto reader = dyn_cast<ir::FusionOp>(user);
    if (mlir::Operation* collective = reader ? ir::CollectiveIn(reader) : nullptr)
      first = std::min(first.value_or(INT64_MAX), ir::SeatOf(collective).bucket);
  }
  return first;
}

void StartBucketsEarly(mlir::func::FuncOp entry) {
  std::map<int64_t, std::multimap<int64_t, ir::FusionOp>> buckets;
  for (ir::FusionOp fusion : entry.getOps<ir::FusionOp>()) {
    if (mlir::Operation* collective = ir::CollectiveIn(fusion)) {
      const ir::Seat seat = ir::SeatOf(collective);
      buckets[seat.bucket].emplace(seat.slot, fusion);
    }
  }
  mlir::Operation* last = nullptr;
  for (const auto& sections : llvm::make_second_range(buckets)) {
    for (ir::FusionOp section : llvm::make_second_range(sections)) {
      auto maker = section.getInputs()[0].getDefiningOp<ir::FusionOp>();
      if (last == nullptr || last->isBeforeInBlock(maker)) last = LastSectionOf(maker);
    }
    for (ir::FusionOp section : llvm::make_second_range(sections)) {
      section->removeDiscardableAttr(ir::kRoundAttr);
      ir::SetRound(section, ir::RoundOf(last));
      section->moveAfter(std::exchange(last, section));
    }
  }
}

llvm::SmallVector<int64_t> OffsetsIn(const ir::Kernel& bucket) {
  // What kernels and libraries need of any tensor.
  constexpr int64_t kAlignment = 16;
  llvm::SmallVector<int64_t> offsets = {0};
  for (ir::FusionOp section : bucket) {
    offsets.back() = llvm::alignTo(offsets.back(), kAlignment);
    offsets.push_back(offsets.back() + ir::BytesOf(section.getResult(0)));
  }
  return offsets;
}

}  // namespace argand::passes
