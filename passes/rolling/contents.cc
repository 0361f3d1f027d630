#include "passes/rolling/contents.h"

namespace argand::passes {

void Contents::Write(mlir::Value part, int64_t start) {
  const int64_t end = start + ir::ShapeOf(part)[axis_];
  if (end == start) return;
  for (const int64_t cut : {start, end}) {
    const auto next = pieces_.lower_bound(cut);
    if (next == pieces_.begin()) continue;
    if (Piece& piece = std::prev(next)->second; piece.end > cut) {
      pieces_[cut] = piece;
      piece.end = cut;
    }
  }
  pieces_.erase(pieces_.lower_bound(start), pieces_.lower_bound(end));
  pieces_[start] = {part, start, end, ++time_};
}

Val Contents::ReadWithinPart(ir::Builder& builder, int64_t start, int64_t end) const {
  const Piece& piece = PieceAt(start);
  return end <= piece.end ? Take(builder, piece, start, end) : Val();
}

Val Contents::ReadWindow(ir::Builder& builder, int64_t start, int64_t end) const {
  constexpr size_t kMostPieces = 6;
  llvm::SmallVector<Val> parts;
  while (start < end && parts.size() < kMostPieces) {
    const Piece* best = &PieceAt(start);
    int64_t reach = std::min(best->end, end);
    // The latest wins a tie, since a loop can carry only the results of its last few trips.
    for (const Piece& window : llvm::reverse(windows_)) {
      const int64_t own = std::min(EndOfCurrent(window, start), end);
      if (own >= reach) std::tie(best, reach) = std::pair(&window, own);
    }
    parts.push_back(Take(builder, *best, start, reach));
    start = reach;
  }
  if (start < end) return {};
  return parts.size() == 1 ? parts.front() : ir::Concat(parts, axis_);
}

void Contents::KeepWindow(mlir::Value window, int64_t start) {
  constexpr size_t kMostWindows = 8;
  windows_.insert(windows_.begin(), {window, start, start + ir::ShapeOf(window)[axis_], time_});
  windows_.truncate(std::min(windows_.size(), kMostWindows));
}

Val Contents::Whole(ir::Builder& builder) const {
  llvm::SmallVector<Val> parts;
  for (const auto& [start, piece] : pieces_)
    parts.push_back(Take(builder, piece, start, piece.end));
  return ir::Concat(parts, axis_);
}

const Contents::Piece& Contents::PieceAt(int64_t position) const {
  return std::prev(pieces_.upper_bound(position))->second;
}

int64_t Contents::EndOfCurrent(const Piece& window, int64_t start) const {
  if (start < window.origin) return start;
  while (start < window.end && PieceAt(start).time <= window.time) start = PieceAt(start).end;
  return std::min(start, window.end);
}

Val Contents::Take(ir::Builder& builder, const Piece& piece, int64_t start, int64_t end) const {
  return Narrow(builder(piece.source), axis_, start - piece.origin, end - start);
}

}  // namespace argand::passes
