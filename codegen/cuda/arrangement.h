// How the points of a loop, row or column fusion are dealt to threads.
#pragma once

#include "codegen/cuda/accesses.h"
#include "codegen/cuda/team.h"

namespace argand::codegen::cuda {

// A team of threads for each row. A loop fusion is the case of rows of one point and teams of one.
struct Arrangement {
  // The order of the rows, and that of the points in a row.
  Order kept, reduced;
  // The neighbours along the fusion's innermost axis that a thread takes at once.
  int64_t lanes = 1;
  bool lanes_are_reduced = false;
  // In steps of `lanes` where that axis is among theirs.
  int64_t rows = 1, length = 1;
  Team team;
  // Whether a thread keeps its part of the row in registers from one phase to the next.
  bool keeps_row = false;
  // Small buffers, such as a value for each channel, that a block copies to shared memory once,
  // where each of its warps would otherwise fetch a sector for an element or two.
  llvm::SmallVector<int64_t> tables;

  int64_t LanesAlong(bool is_reduced) const { return is_reduced == lanes_are_reduced ? lanes : 1; }
  int64_t steps() const;
  int64_t blocks() const;
};

// The cheapest, by the sectors that a warp touches, the steps in sequence and the idle blocks.
Arrangement Arrange(const Section& section);

}  // namespace argand::codegen::cuda
