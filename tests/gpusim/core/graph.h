// Captured work and the edges that order it.
#pragma once

#include <set>
#include <vector>

#include "tests/gpusim/core/machine.h"

namespace argand::gpusim {

class Graph {
 public:
  // Returns the new node's index.
  int Add(Work work, const std::set<int>& predecessors);
  int size() const { return nodes_.size(); }
  // Whether `from` is `to` or has a path to it.
  bool Reaches(int from, int to) const { return from <= to && nodes_[to].ancestors[from]; }

  // Runs the nodes in a random order that the edges allow, checking each unordered pair.
  Footprint Replay(Machine& machine) const;

 private:
  struct Node {
    Work work;
    int predecessor_count;
    std::vector<int> successors;
    std::vector<bool> ancestors;  // The node itself included.
  };

  std::vector<Node> nodes_;
};

}  // namespace argand::gpusim
