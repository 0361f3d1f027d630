#include "frontend/reductions.h"

#include <cmath>

#include "frontend/graph.h"
#include "frontend/numerics.h"

namespace argand {
namespace {

using frontend::Peak;
using frontend::Widened;

Tensor Reduce(ir::Reduction reduction, const Tensor& x, const Axes& axes, bool keepdims) {
  auto reduced = axes.Of(x);
  return frontend::Graph::Apply({x}, [&](frontend::Vals v) {
    llvm::sort(*reduced);
    const ir::Val kept = ir::Reduce(reduction, v[0], *reduced);
    Shape others = x.shape();
    for (const int64_t axis : llvm::reverse(*reduced)) others.erase(others.begin() + axis);
    return keepdims ? kept : ir::Reshape(kept, others);
  });
}

Tensor Counted(const Tensor& x) { return IsInexact(x.dtype()) ? x : Convert(x, DType::kI64); }

Tensor Shifted(const Tensor& x, int64_t axis) {
  const Tensor wide = Widened(x);
  return wide - Peak(wide, axis);
}

}  // namespace

Tensor Sum(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("sum", at);
  return Reduce(ir::Reduction::kSum, Counted(x), axes, keepdims);
}

Tensor Prod(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("prod", at);
  return Reduce(ir::Reduction::kProd, Counted(x), axes, keepdims);
}

Tensor Max(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("max", at);
  return Reduce(ir::Reduction::kMax, x, axes, keepdims);
}

Tensor Min(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("min", at);
  return Reduce(ir::Reduction::kMin, x, axes, keepdims);
}

Tensor ArgMax(const Tensor& x, int64_t axis, bool keepdims, Location at) {
  const CallScope scope("argmax", at);
  const Tensor wins = Equal(x, Max(x, axis, true)) | NotEqual(x, x);
  if (x.rank() == 0) return Select(wins, 0, 0);
  return Min(Select(wins, x.program().Iota(x.shape(), axis), x.size()), axis, keepdims);
}

Tensor Mean(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("mean", at);
  const Tensor total = Sum(Widened(x), axes, keepdims);
  return Convert(total / (x.size() / std::max<int64_t>(total.size(), 1)), x.dtype());
}

Tensor LogSumExp(const Tensor& x, const Axes& axes, bool keepdims, Location at) {
  const CallScope scope("logsumexp", at);
  const Tensor wide = Widened(x);
  const Tensor peak = Peak(wide, axes);
  const Tensor shift = Select(Abs(peak) < HUGE_VAL, peak, 0);
  const Tensor total = Sum(Exp(wide - shift), axes, keepdims);
  return Convert(Log(total) + Reshape(shift, total.shape()), x.dtype());
}

Tensor Softmax(const Tensor& x, int64_t axis, Location at) {
  const CallScope scope("softmax", at);
  const Tensor weights = Exp(Shifted(x, axis));
  return Convert(weights / Sum(weights, axis, true), x.dtype());
}

Tensor LogSoftmax(const Tensor& x, int64_t axis, Location at) {
  const CallScope scope("log_softmax", at);
  const Tensor shifted = Shifted(x, axis);
  return Convert(shifted - Log(Sum(Exp(shifted), axis, true)), x.dtype());
}

}  // namespace argand
