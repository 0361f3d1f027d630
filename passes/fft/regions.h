// The part of a transform's operand that is not padding, and the part of its result that is used.
#pragma once

#include "ir/builder.h"

namespace argand::passes::fft {

struct Span {
  int64_t start, end;
  auto operator<=>(const Span&) const = default;
};

// Positions along an axis, in order and with gaps between the spans.
using Spans = llvm::SmallVector<Span, 2>;
// The elements that lie in the spans of every axis.
using Region = llvm::SmallVector<Spans, 4>;

int64_t Count(const Spans& spans);
llvm::SmallVector<int64_t> Positions(const Spans& spans);

// Outside this region `value` is zero.
Region Support(mlir::Value value);

// Outside this region nothing reads `value`. Slices of its pointwise users move up to it first.
Region Demand(mlir::Value value);

// The region's elements, side by side.
ir::Val Compact(ir::Val x, const Region& region);
ir::Val Compact(ir::Val x, int64_t axis, const Spans& spans);

// Puts the elements back in their places along an axis of `size`, with zeros between.
ir::Val Expand(ir::Val x, int64_t axis, const Spans& spans, int64_t size);

}  // namespace argand::passes::fft
