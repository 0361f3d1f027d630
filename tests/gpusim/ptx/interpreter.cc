#include "tests/gpusim/ptx/interpreter.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "tests/gpusim/core/failure.h"
#include "tests/gpusim/ptx/warp_runner.h"

namespace argand::gpusim {
namespace {

std::vector<uint32_t> RandomOrder(uint64_t count, std::mt19937_64& random) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

// Gives one warp its turn, which must end where `expected`, the first warp's, did. Raises
// `longest_turn` to the instructions that it took.
const Instruction* TakeTurn(Block& block, WarpRunner& runner,
                            std::optional<const Instruction*> expected, int64_t& longest_turn) {
  block.global.BeginWarp();
  block.shared.BeginWarp();
  const int64_t before = block.traffic.instructions;
  const Instruction* stop = runner.Resume();
  longest_turn = std::max(longest_turn, block.traffic.instructions - before);
  if (expected && stop != *expected) {
    Violate(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: only some warps reach the one on line ",
            (stop != nullptr ? stop : *expected)->line);
  }
  return stop;
}

void RunBlock(Block& block, std::deque<WarpRunner>& runners, const std::vector<uint32_t>& warps) {
  block.global.BeginBlock();
  block.shared.BeginBlock();
  std::optional<const Instruction*> barrier;
  // A warp that ends without a barrier hands its registers, still in cache, to the next.
  size_t suspended = 0;
  int64_t span = 0;
  for (const uint32_t index : warps) {
    if (suspended == runners.size()) runners.emplace_back(block);
    runners[suspended].Start(index);
    barrier = TakeTurn(block, runners[suspended], barrier, span);
    if (*barrier != nullptr) ++suspended;
  }
  while (*barrier != nullptr) {
    block.global.PassBarrier();
    block.shared.PassBarrier();
    barrier.reset();
    int64_t longest_turn = 0;
    for (size_t i = 0; i < suspended; ++i) {
      barrier = TakeTurn(block, runners[i], barrier, longest_turn);
    }
    span += longest_turn;
  }
  block.traffic.span = std::max(block.traffic.span, span);
}

}  // namespace

Traffic RunKernel(const Program& program, const Launch& launch, Accessor& global,
                  std::mt19937_64& random) {
  Block block{program, launch, global,
              SharedMemory(program, *launch.kernel, launch.dynamic_shared_bytes)};
  std::deque<WarpRunner> runners;
  const uint64_t warp_count = (Volume(launch.block) + kWarpSize - 1) / kWarpSize;
  for (const uint32_t position : RandomOrder(Volume(launch.grid), random)) {
    block.index = Delinearize(position, launch.grid);
    Within([&] { return absl::StrCat("block ", position); },
           [&] { RunBlock(block, runners, RandomOrder(warp_count, random)); });
  }
  return block.traffic;
}

}  // namespace argand::gpusim
