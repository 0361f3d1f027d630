#include "codegen/strided_memory.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include "codegen/lanes.h"
#include "codegen/memory.h"

namespace argand::codegen {
namespace {

constexpr int64_t kGap = -1;

// A vector's worth of memory, and for each place in it, which of the values lies there.
struct Piece {
  int64_t start;
  llvm::SmallVector<int64_t> values;
};

// The pieces stay between the lowest value and the highest: the last is moved back to fit.
llvm::SmallVector<Piece> Cover(const Strided& layout) {
  const int64_t width = layout.lanes * layout.parts;
  const int64_t last_lane = (layout.lanes - 1) * layout.stride * layout.parts;
  const int64_t low = std::min<int64_t>(last_lane, 0);
  const int64_t end = std::max<int64_t>(last_lane, 0) + layout.parts;
  llvm::SmallVector<Piece> pieces;
  for (int64_t start = low; start < end; start += width) {
    pieces.push_back({std::min(start, end - width), llvm::SmallVector<int64_t>(width, kGap)});
  }
  for (int64_t value = 0; value < width; ++value) {
    const int64_t place =
        value / layout.parts * layout.stride * layout.parts + value % layout.parts;
    Piece& piece = pieces[(place - low) / width];
    piece.values[place - piece.start] = value;
  }
  return pieces;
}

Val AllLanes(Val any, int64_t lanes, bool on) {
  return Spread(any.Emit<mlir::arith::ConstantOp>(any.builder().getBoolAttr(on)), lanes);
}

Val MaskOf(const Piece& piece, const Strided& layout, Val mask) {
  return Shuffle(mask, AllLanes(mask, layout.lanes, false), std::ssize(piece.values),
                 [&](int64_t place) {
                   const int64_t value = piece.values[place];
                   return value == kGap ? layout.lanes : value / layout.parts;
                 });
}

}  // namespace

Val LoadStrided(Val pointer, mlir::Type element, const Strided& layout, std::optional<Val> mask) {
  const int64_t width = layout.lanes * layout.parts;
  std::optional<Val> gathered;
  for (const Piece& piece : Cover(layout)) {
    const Val loaded = Load(Advance(pointer, element, piece.start), WithLanes(element, width),
                            element.getIntOrFloatBitWidth() / 8,
                            mask ? std::optional(MaskOf(piece, layout, *mask)) : std::nullopt);
    gathered = Shuffle(loaded, gathered.value_or(loaded), width, [&](int64_t value) {
      const int64_t place = llvm::find(piece.values, value) - piece.values.begin();
      return place < width ? place : width + value;
    });
  }
  return *gathered;
}

void StoreStrided(Val pointer, Val value, const Strided& layout, std::optional<Val> mask) {
  const mlir::Type element = cast<mlir::VectorType>(value.type()).getElementType();
  for (const Piece& piece : Cover(layout)) {
    const Val spaced = Shuffle(value, value, LanesOf(value), [&](int64_t place) {
      return std::max<int64_t>(piece.values[place], 0);
    });
    StoreTo(Advance(pointer, element, piece.start), spaced, value.width() / 8,
            MaskOf(piece, layout, mask.value_or(AllLanes(value, layout.lanes, true))));
  }
}

}  // namespace argand::codegen
