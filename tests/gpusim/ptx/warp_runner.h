// A warp's control flow: divergence, reconvergence and calls.
#pragma once

#include <map>
#include <vector>

#include "tests/gpusim/ptx/warp.h"

namespace argand::gpusim {

// The index in `extent` of the element at `position`, with x varying fastest.
Dim3 Delinearize(uint64_t position, const Dim3& extent);

// Lanes that part at a branch become separate paths. The path that is furthest behind runs first,
// and paths merge where they meet. One that reaches a shuffle or a barrier waits there for the
// rest, so the result does not depend on how the code is laid out.
class WarpRunner {
 public:
  explicit WarpRunner(Block& block);

  // Becomes warp `index` of the block, at the start of the kernel.
  void Start(int index);
  // Runs up to a barrier and returns it, or to the end and returns null.
  const Instruction* Resume();

 private:
  struct Path {
    int pc;
    LaneMask lanes;
    bool waiting = false;
  };
  struct Frame {
    const Function* function;
    Lanes* registers;
    const Instruction* call;  // Null for the kernel.
    LaneMask callers;
    std::vector<Path> paths;  // In order of pc.
  };

  void Enter(const Function& function, const Instruction* call, LaneMask lanes);
  void Leave();
  void CopyVariables(const std::vector<int>& from, const std::vector<int>& to, LaneMask lanes);
  Bits SpecialValue(const SpecialRegister& special, int lane) const;

  void AddPath(int pc, LaneMask lanes, bool waiting = false);
  Path TakePath();
  // Each returns whether the warp has arrived at a barrier.
  bool RunPath(Path path);
  bool Redirect(int pc, LaneMask lanes);
  void Branch(LaneMask lanes);
  LaneMask Members() const;

  Warp warp_;
  int index_ = 0;
  LaneMask all_ = 0;
  LaneMask live_ = 0;
  int64_t branches_ = 0;
  const Instruction* current_ = nullptr;
  std::vector<Frame> frames_;
  std::map<const Function*, std::vector<Lanes>> register_files_;
};

}  // namespace argand::gpusim
