// The ways to compute a transform, and the regions of its operand and result that matter.
#pragma once

#include "ir/fft.h"
#include "passes/fft/unit_roots.h"
#include "passes/rewriting.h"
#include "passes/target/target.h"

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
Val Compact(Val x, const Region& region);
Val Compact(Val x, int64_t axis, const Spans& spans);

// Puts the elements back in their places along an axis of `size`, with zeros between.
Val Expand(Val x, int64_t axis, const Spans& spans, int64_t size);

// An `fft` op without its operand. `length` is the signal's along the last of the axes.
struct Problem {
  ir::Transform transform;
  Shape axes;
  int64_t length;

  bool is_real() const { return ir::IsReal(transform); }
  bool is_inverse() const { return ir::IsInverse(transform); }
  // The reals in an element of the operand, and in one of the result.
  int64_t from_parts() const { return transform == ir::Transform::kRfft ? 1 : 2; }
  int64_t to_parts() const { return transform == ir::Transform::kIrfft ? 1 : 2; }
  ir::Transform complex() const {
    return is_inverse() ? ir::Transform::kIfft : ir::Transform::kFft;
  }
  // exp(∓2πi · power / order), with the sign of the transform's direction.
  Root RootOf(__int128 power, int64_t order) const {
    return UnitRoot(is_inverse() ? -power : power, order);
  }
};

// A constant of `like`'s dtype, or of its real parts if that is real.
Val Table(Val like, const Shape& shape, const std::vector<C128>& values);

// One axis, as transforms that fit a CPU's kernels, and the instructions that a line then takes.
Val ByKernels(const Problem& problem, Val x, const Target& target);
double KernelInstructions(const Problem& problem);

// As one transform that cuFFT can run.
Val ByLibrary(Problem problem, Val x);

// One axis, as a matmul. x has only the `given` positions, and the result only the `kept` ones.
Val ByProduct(const Problem& problem, Val x, const Spans& given, const Spans& kept,
              const Target& target);
// Its multiply-adds for one line, with those of idle lanes.
double ProductInstructions(const Problem& problem, Val x, const Spans& given, const Spans& kept,
                           const Target& target);

}  // namespace argand::passes::fft
