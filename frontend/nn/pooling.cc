// The pooling functions of convolution.h, as reductions over windows.
#include "absl/strings/str_join.h"

#include "frontend/core/gradients.h"
#include "frontend/core/graph.h"
#include "frontend/nn/convolution.h"
#include "frontend/ops/numerics.h"
#include "ir/convolution.h"

namespace argand {
namespace {

struct PooledAxis {
  int64_t length, size, stride, padding, dilation;
  int64_t count;

  int64_t span() const { return (size - 1) * dilation + 1; }
};

bool HasAxesToPool(const Tensor& x, const Shape& sizes) {
  if (!x.ok()) return false;
  if (!sizes.empty() && std::ssize(sizes) <= x.rank() &&
      !llvm::is_contained(ir::Dims(x.shape()).take_back(sizes.size()), 0)) {
    return true;
  }
  x.Reject("needs an axis that is not empty for each of the sizes [", absl::StrJoin(sizes, ","),
           "], and at least one, but got ", x.type_name());
  return false;
}

// Empty after a mistake.
std::vector<PooledAxis> PlanWindows(const Tensor& x, const Shape& kernel,
                                    const PoolOptions& options) {
  if (!HasAxesToPool(x, kernel)) return {};
  const size_t rank = kernel.size();
  const Shape sizes = PerAxis(x, "kernel", kernel, rank, 1);
  const Shape strides =
      options.stride.empty() ? sizes : PerAxis(x, "stride", options.stride, rank, 1);
  const Shape paddings = PerAxis(x, "padding", options.padding, rank, 0);
  const Shape dilations = PerAxis(x, "dilation", options.dilation, rank, 1);
  std::vector<PooledAxis> axes;
  for (auto [length, size, stride, padding, dilation] :
       llvm::zip_equal(ir::Dims(x.shape()).take_back(rank), sizes, strides, paddings, dilations)) {
    PooledAxis axis{length, size, stride, padding, dilation};
    const int64_t room = length + 2 * padding - axis.span() + (options.ceil_mode ? stride - 1 : 0);
    if (2 * padding > axis.span() || room < 0) {
      x.Reject("a window that spans ", axis.span(), " must fit the padded axis and be at least ",
               "twice the padding, but the axis of ", x.type_name(), " has ", length,
               " and the padding is ", padding);
      return {};
    }
    axis.count = std::min(room, length + padding - 1) / stride + 1;
    axes.push_back(axis);
  }
  return axes;
}

ir::Val WindowsAlong(ir::Val x, int64_t axis, int64_t size, int64_t stride, int64_t dilation) {
  auto order = llvm::to_vector(llvm::seq(x.rank()));
  order.insert(order.begin() + axis + 1, x.rank());
  return ir::Transpose(ir::Window(x, axis, size, stride, dilation), order);
}

// Each pooled axis becomes two: the windows, and the elements of each. Windows that tile x thus
// keep its order, and so can share a loop with whatever makes x.
Tensor Windows(const Tensor& x, llvm::ArrayRef<PooledAxis> axes, double fill) {
  return Graph::Apply({x}, [&](Vals v) {
    ir::Val y = v[0];
    const int64_t first = x.rank() - std::ssize(axes);
    for (auto [number, axis] : llvm::enumerate(axes)) {
      const int64_t needed = (axis.count - 1) * axis.stride + axis.span();
      if (axis.padding == 0 && needed <= axis.length) continue;
      // Whole strides let the gradient's loops split by phase, and so do without gathers.
      const int64_t padded = llvm::alignTo(needed, axis.stride);
      const int64_t after = std::max<int64_t>(padded - axis.padding - axis.length, 0);
      y = ir::Pad(y, first + number, axis.padding, after, fill);
    }
    for (auto [number, axis] : llvm::enumerate(axes)) {
      y = WindowsAlong(y, first + 2 * number, axis.size, axis.stride, axis.dilation);
    }
    return y;
  });
}

// The axes that run within such windows.
Axes WithinWindows(size_t pooled) {
  std::vector<int64_t> axes(pooled);
  for (auto [number, axis] : llvm::enumerate(axes)) axis = -1 - 2 * static_cast<int64_t>(number);
  return axes;
}

// For each element of the pooled axes, `values` of the windows that might hold it, laid out as
// Windows lays out a window's elements. `values` has one for each window.
Tensor OfNearWindows(const Tensor& values, llvm::ArrayRef<PooledAxis> axes, double fill) {
  return Graph::Apply({values}, [&](Vals v) {
    const auto near = [](const PooledAxis& axis) {
      return llvm::divideCeilSigned(axis.span(), axis.stride);
    };
    const auto strides = [](const PooledAxis& axis) {
      return llvm::divideCeilSigned(axis.padding + axis.length, axis.stride);
    };
    ir::Val y = v[0];
    const int64_t first = y.rank() - std::ssize(axes);
    for (auto [number, axis] : llvm::enumerate(axes)) {
      y = ir::Pad(y, first + number, near(axis) - 1,
                  std::max<int64_t>(strides(axis) - axis.count, 0), fill);
    }
    for (auto [number, axis] : llvm::enumerate(axes)) {
      const int64_t along = first + 2 * number;
      y = ir::Narrow(WindowsAlong(y, along, near(axis), 1, 1), along, 0, strides(axis));
      y = ir::Reshape(y, ir::Spliced(y.shape(), along + 1, 0, 1));
      y = ir::Broadcast(y, ir::WithSize(y.shape(), along + 1, axis.stride));
      y = ir::Reshape(y, ir::Spliced(y.shape(), along, 2, strides(axis) * axis.stride));
      y = ir::Narrow(y, along, axis.padding, axis.length);
    }
    return y;
  });
}

// How many elements each window averages.
Tensor WindowSizes(const Tensor& x, llvm::ArrayRef<PooledAxis> axes, bool with_padding) {
  Shape shape;
  std::vector<int64_t> sizes = {1};
  for (const PooledAxis& axis : axes) {
    const int64_t margin = with_padding ? axis.padding : 0;
    shape.push_back(axis.count);
    for (const int64_t outer : std::exchange(sizes, {})) {
      for (int64_t window = 0; window < axis.count; ++window) {
        const int64_t start = window * axis.stride - axis.padding;
        sizes.push_back(
            outer * (std::min(start + axis.size, axis.length + margin) - std::max(start, -margin)));
      }
    }
  }
  return x.program().Constant(Array::Of(shape, sizes));
}

double Lowest(DType dtype) {
  if (IsFloat(dtype)) return -HUGE_VAL;
  return dtype == DType::kU8 ? 0 : -std::ldexp(1, 8 * ByteSize(dtype) - 1);
}

// The means over windows that do not tile the axis: i spans [⌊i·length/count⌋,
// ⌈(i+1)·length/count⌉).
Tensor UnevenMeans(const Tensor& x, int64_t axis, int64_t count) {
  const int64_t length = x.shape()[axis];
  Shape table(x.rank() - axis + 1, 1);
  table[0] = count;
  const Tensor window = x.program().Iota(table, 0);
  const Tensor start = Quot(window * length, count);
  const Tensor end = Quot((window + 1) * length + (count - 1), count);
  table[0] = 1;
  table[1] = length;
  const Tensor place = x.program().Iota(table, 1);
  const Shape shape = WithSizes(x, axis, {1, length});
  const Tensor members = Select((start <= place) & (place < end), Reshape(x, shape), 0);
  return Sum(Sum(members, axis + 1, true) / (end - start), axis + 1);
}

}  // namespace

Tensor AvgPool(const Tensor& x, const Shape& kernel, const PoolOptions& options, Location at) {
  const CallScope scope("avg_pool", at);
  if (options.divisor == 0) return x.Reject("the divisor must not be 0");
  const std::vector<PooledAxis> axes = PlanWindows(x, kernel, options);
  if (axes.empty() || llvm::any_of(axes, [](const PooledAxis& a) { return a.dilation != 1; })) {
    return x.Reject("takes no dilation");
  }
  const Tensor total = Sum(Windows(Widened(x), axes, 0), WithinWindows(axes.size()));
  return Convert(options.divisor ? total / *options.divisor
                                 : total / WindowSizes(x, axes, options.count_include_pad),
                 x.dtype());
}

Pooled MaxPoolWithIndices(const Tensor& x, const Shape& kernel, const PoolOptions& options,
                          Location at) {
  const CallScope scope("max_pool", at);
  const std::vector<PooledAxis> axes = PlanWindows(x, kernel, options);
  if (axes.empty() || (!IsFloat(x.dtype()) && !IsInteger(x.dtype()))) {
    const Tensor failed = x.Reject("needs floats or integers, but got ", x.type_name());
    return {failed, failed};
  }
  const Shape plane = ir::Dims(x.shape()).take_back(axes.size()).vec();
  const int64_t outside = ElementCount(plane);
  const Tensor numbers =
      Convert(x.program().Iota({outside}, 0), outside <= INT32_MAX ? DType::kI32 : DType::kI64);
  const Tensor places = Windows(Reshape(numbers, plane), axes, outside);
  const Tensor windows = Windows(x, axes, Lowest(x.dtype()));
  const Axes within = WithinWindows(axes.size());
  const Tensor peak = Max(windows, within, true);

  // The least key wins. Those of NaNs are negative, and fall as their places rise.
  const Tensor keys = Select(NotEqual(windows, windows), -1 - places,
                             Select(Equal(windows, peak), places, outside));
  const Tensor key = Min(keys, within, true);
  const Tensor winner = Maximum(key, -1 - key);
  const auto to_winner = [&](const Tensor&, const Tensor& g) {
    return Select(Equal(places, winner), g, 0);
  };
  Shape shape = ir::Dims(x.shape()).drop_back(axes.size()).vec();
  for (const PooledAxis& axis : axes) shape.push_back(axis.count);
  // Where windows overlap, each element rather asks which of them it has won.
  const auto from_windows = [&](const Tensor&, const Tensor& g) {
    Shape own;
    for (const PooledAxis& axis : axes) own.insert(own.end(), {axis.length, 1});
    const Tensor has_won =
        Equal(OfNearWindows(Reshape(winner, shape), axes, -1), Reshape(numbers, own));
    return Sum(Select(has_won, OfNearWindows(Reshape(g, shape), axes, 0), 0), within);
  };
  Tensor values = peak;
  if (IsFloat(x.dtype())) {
    const bool overlaps =
        llvm::any_of(axes, [](const PooledAxis& a) { return a.span() > a.stride; });
    values = overlaps && llvm::all_of(axes, [](const PooledAxis& a) { return a.dilation == 1; })
                 ? CustomGradient(peak, x, from_windows)
                 : CustomGradient(peak, windows, to_winner);
  }
  return {Reshape(values, shape), Convert(Reshape(winner, shape), DType::kI64)};
}

Tensor MaxPool(const Tensor& x, const Shape& kernel, const PoolOptions& options, Location at) {
  return MaxPoolWithIndices(x, kernel, options, at).values;
}

Tensor AdaptiveAvgPool(const Tensor& x, const Shape& sizes, Location at) {
  const CallScope scope("adaptive_avg_pool", at);
  HasAxesToPool(x, sizes);
  const Shape counts = PerAxis(x, "output size", sizes, sizes.size(), 1);
  Tensor y = Widened(x);
  if (!y.ok()) return y;
  const int64_t first = x.rank() - std::ssize(counts);
  Shape tiles = ir::Dims(x.shape()).take_front(first).vec();
  for (auto [number, count] : llvm::enumerate(counts)) {
    const int64_t length = x.shape()[first + number];
    const bool is_tiled = length % count == 0;
    if (!is_tiled && y.ok()) y = UnevenMeans(y, first + number, count);
    tiles.insert(tiles.end(), {count, is_tiled ? length / count : 1});
  }
  return Convert(Mean(Reshape(y, tiles), WithinWindows(counts.size())), x.dtype());
}

}  // namespace argand
