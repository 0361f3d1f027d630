// What a tensor holds along one axis, while it is written or lengthened part by part.
#pragma once

#include <map>

#include "passes/rewriting.h"

namespace argand::passes {

// Positions count from the first tensor's first element, so what is put before that has negative
// ones.
class Contents {
 public:
  Contents(mlir::Value first, int64_t axis) : axis_(axis) { Write(first, 0); }

  void Write(mlir::Value part, int64_t start);

  // Null if the stretch lies in more than one part.
  Val ReadWithinPart(ir::Builder& builder, int64_t start, int64_t end) const;

  // Joins what is left of the last windows and what is new. Null if that is more than a few pieces.
  Val ReadWindow(ir::Builder& builder, int64_t start, int64_t end) const;
  void KeepWindow(mlir::Value window, int64_t start);

  Val Whole(ir::Builder& builder) const;

 private:
  // The positions up to `end` have the elements of `source`, whose first belongs at `origin`.
  struct Piece {
    mlir::Value source;
    int64_t origin, end;
    // The count of writes when it was made.
    int64_t time;
  };

  const Piece& PieceAt(int64_t position) const;
  // The end of the positions from `start` on that `window` has, and that no write has changed
  // since.
  int64_t EndOfCurrent(const Piece& window, int64_t start) const;
  Val Take(ir::Builder& builder, const Piece& piece, int64_t start, int64_t end) const;

  int64_t axis_, time_ = 0;
  // By their starts, with no gaps.
  std::map<int64_t, Piece> pieces_;
  // The latest comes first.
  llvm::SmallVector<Piece, 0> windows_;
};

}  // namespace argand::passes
