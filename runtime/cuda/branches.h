// Deals a graph's nodes onto streams, so that a capture keeps independent nodes independent.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

namespace argand::cuda {

struct Placement {
  // Numbered from 0 in the order of first use.
  size_t branch = 0;
  // The nodes on other branches that it has to wait for.
  std::vector<uint32_t> waits;

  bool operator==(const Placement&) const = default;
};

// `after` lists each node's earlier dependencies. Nodes on one branch run in order, which adds an
// edge that the graph does not imply only when all `max_branches` are busy.
//
// The `collectives` have one more branch to themselves. No other node comes to wait for one that it
// does not depend on, even if that takes further branches.
std::vector<Placement> PlaceOnBranches(std::span<const std::vector<uint32_t>> after,
                                       size_t max_branches,
                                       const std::set<size_t>& collectives = {});

}  // namespace argand::cuda
