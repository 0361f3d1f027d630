#include "runtime/cuda/branches.h"

#include <algorithm>
#include <optional>

namespace argand::cuda {
namespace {

// A vector clock: for each branch, its latest node that is known to have finished, or -1.
class Clock {
 public:
  int64_t operator[](size_t branch) const { return branch < nodes_.size() ? nodes_[branch] : -1; }

  void Advance(size_t branch, int64_t node) {
    if (branch >= nodes_.size()) nodes_.resize(branch + 1, -1);
    nodes_[branch] = std::max(nodes_[branch], node);
  }

  void Merge(const Clock& other) {
    for (size_t branch = 0; branch < other.nodes_.size(); ++branch) Advance(branch, other[branch]);
  }

 private:
  std::vector<int64_t> nodes_;
};

// `ends` holds the clock of each branch's last node, and `finished` what precedes the new node
// anyway. A branch beyond `ends` is a new one.
size_t ChooseBranch(const std::vector<Clock>& ends, const Clock& finished, size_t max_branches,
                    std::optional<size_t> reserved) {
  std::optional<size_t> stalest;
  for (size_t branch = 0; branch < ends.size(); ++branch) {
    if (reserved && (branch == *reserved || ends[branch][*reserved] > finished[*reserved]))
      continue;
    const int64_t last = ends[branch][branch];
    if (last == finished[branch]) return branch;
    if (!stalest || last < ends[*stalest][*stalest]) stalest = branch;
  }
  const bool has_room = ends.size() < max_branches + (reserved ? 1 : 0);
  return has_room ? ends.size() : stalest.value_or(ends.size());
}

}  // namespace

std::vector<Placement> PlaceOnBranches(std::span<const std::vector<uint32_t>> after,
                                       size_t max_branches, const std::set<size_t>& collectives) {
  std::vector<Clock> ends, clocks;
  std::optional<size_t> reserved;
  std::vector<Placement> placements;
  for (const std::vector<uint32_t>& dependencies : after) {
    Clock finished;
    for (uint32_t dependency : dependencies) finished.Merge(clocks[dependency]);
    const bool is_collective = collectives.contains(placements.size());
    if (is_collective && !reserved) reserved = ends.size();
    Placement placement{is_collective ? *reserved
                                      : ChooseBranch(ends, finished, max_branches, reserved)};
    if (placement.branch == ends.size()) ends.emplace_back();

    Clock& clock = ends[placement.branch];
    for (uint32_t dependency : dependencies) {
      if (clock[placements[dependency].branch] >= dependency) continue;
      placement.waits.push_back(dependency);
      clock.Merge(clocks[dependency]);
    }
    clock.Advance(placement.branch, std::ssize(placements));
    clocks.push_back(clock);
    placements.push_back(std::move(placement));
  }
  return placements;
}

}  // namespace argand::cuda
