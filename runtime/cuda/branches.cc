#include "runtime/cuda/branches.h"

#include <algorithm>

namespace argand::cuda {
namespace {

// A vector clock: for each branch, its latest node that is known to have finished, or -1.
using Clock = std::vector<int64_t>;

void Merge(Clock& clock, const Clock& other) {
  for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

// `last` holds each branch's last node, and `finished` what precedes the new node anyway.
size_t ChooseBranch(const Clock& last, const Clock& finished) {
  // Unused branches qualify too, and come last.
  for (size_t branch = 0; branch < last.size(); ++branch) {
    if (last[branch] == finished[branch]) return branch;
  }
  return std::ranges::min_element(last) - last.begin();
}

}  // namespace

std::vector<Placement> PlaceOnBranches(std::span<const std::vector<uint32_t>> after,
                                       size_t max_branches) {
  const Clock nothing(max_branches, -1);
  Clock last = nothing;
  std::vector<Clock> clocks;
  std::vector<Placement> placements;
  for (const std::vector<uint32_t>& dependencies : after) {
    Clock finished = nothing;
    for (uint32_t dependency : dependencies) Merge(finished, clocks[dependency]);
    Placement placement{ChooseBranch(last, finished)};

    Clock clock = last[placement.branch] < 0 ? nothing : clocks[last[placement.branch]];
    for (uint32_t dependency : dependencies) {
      if (clock[placements[dependency].branch] >= dependency) continue;
      placement.waits.push_back(dependency);
      Merge(clock, clocks[dependency]);
    }
    clock[placement.branch] = last[placement.branch] = std::ssize(placements);
    clocks.push_back(std::move(clock));
    placements.push_back(std::move(placement));
  }
  return placements;
}

}  // namespace argand::cuda
