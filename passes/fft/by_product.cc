// A few rows or columns of the transform's matrix, multiplied out.
#include "passes/fft/forms.h"
#include "passes/take.h"

namespace argand::passes::fft {
namespace {

// `matrix` has a row for each element of x's last axis.
Val Times(Val x, const std::vector<C128>& matrix) {
  const int64_t rows = x.shape().back(), columns = std::ssize(matrix) / rows;
  const Val product =
      Matmul(Reshape(x, {x.size() / rows, rows}), Table(x, {rows, columns}, matrix));
  return Reshape(product, ir::WithSize(x.shape(), x.rank() - 1, columns));
}

// The imaginary parts, and then the real ones, along the last axis. In this order the one that a
// real signal lacks is at an end.
Val ToParts(Val z) { return ir::Concat({Imag(z), Real(z)}, z.rank() - 1); }

Val FromParts(Val parts) {
  const int64_t axis = parts.rank() - 1, count = parts.shape().back() / 2;
  return Complex(Narrow(parts, axis, count, count), Narrow(parts, axis, 0, count));
}

Val AlongLastAxis(const Problem& problem, Val x, Dims given, Dims kept, double scale) {
  const int64_t n = problem.length, axis = x.rank() - 1;
  std::vector<C128> matrix;
  // Of a real matrix only the real parts count, so a factor of -i selects the imaginary ones.
  const auto append_row = [&](int64_t j, Root factor) {
    for (int64_t k : kept) {
      matrix.emplace_back(factor * Root(scale) * problem.RootOf(static_cast<__int128>(j) * k, n));
    }
  };
  if (problem.transform == ir::Transform::kIrfft) {
    const auto has_image = [&](int64_t j) { return 2 * j % n != 0; };
    for (int64_t j : llvm::make_filter_range(given, has_image)) append_row(j, {0, 2});
    for (int64_t j : given) append_row(j, has_image(j) ? 2 : 1);
    const Val imaginary =
        Narrow(Imag(x), axis, int{given[0] == 0}, llvm::count_if(given, has_image));
    return Times(ir::Concat({imaginary, Real(x)}, axis), matrix);
  }
  for (int64_t j : given) {
    if (problem.is_real()) append_row(j, {0, -1});
    append_row(j, 1);
  }
  const Val y = Times(x, matrix);
  return problem.is_real() ? FromParts(y) : y;
}

// The modes k and n - k have the same cosines, and opposite sines. So a real matrix with a row for
// each such pair does half of a complex one's work.
class PairedModes {
 public:
  PairedModes(const Problem& problem, Dims given, Dims kept)
      : problem_(problem),
        is_to_modes_(kept.size() <= given.size()),
        modes_(is_to_modes_ ? kept : given),
        points_(is_to_modes_ ? given : kept) {
    for (int64_t k : modes_) pairs_.push_back(std::min(k, problem.length - k));
    llvm::sort(pairs_);
    pairs_.erase(llvm::unique(pairs_), pairs_.end());
  }

  int64_t MatrixSize() const { return 2 * std::ssize(pairs_) * std::ssize(points_); }

  Val Transform(Val x, double scale) const {
    const int64_t axis = problem_.axes[0];
    const Val y = is_to_modes_ ? ToModes(Times(x, scale)) : Times(FromModes(x), scale);
    return Reshape(y, ir::WithSize(x.shape(), axis, y.shape()[axis]));
  }

 private:
  // The cosines come first.
  Val Times(Val x, double scale) const {
    std::vector<C128> matrix;
    for (const Root part : {Root(1), Root(0, -1)}) {
      for (int64_t k : pairs_) {
        for (int64_t j : points_) {
          matrix.emplace_back(part * Root(scale) *
                              problem_.RootOf(static_cast<__int128>(j) * k, problem_.length));
        }
      }
    }
    const int64_t axis = problem_.axes[0], batch = ElementCount(x.shape().take_front(axis));
    const Val parts = ToParts(x);
    Val table = Table(parts, {1, 2 * std::ssize(pairs_), std::ssize(points_)}, matrix);
    if (!is_to_modes_) table = Transpose(table);
    const Val y =
        Matmul(AlongWholeAxis(table, 0, batch),
               Reshape(parts, {batch, x.shape()[axis], parts.size() / batch / x.shape()[axis]}));
    return FromParts(Reshape(y, ir::WithSize(parts.shape(), axis, y.shape()[1])));
  }

  static Val TimesI(Val z) { return Complex(-Imag(z), Real(z)); }

  Val ToModes(Val sums) const {
    const int64_t axis = problem_.axes[0], count = std::ssize(pairs_);
    ir::Vals runs;
    for (Dims rest = modes_; !rest.empty();) {
      const auto is_first = [&](int64_t k) { return 2 * k <= problem_.length; };
      const Dims run = rest.take_while([&](int64_t k) { return is_first(k) == is_first(rest[0]); });
      rest = rest.drop_front(run.size());
      const auto rows = llvm::map_to_vector(run, [&](int64_t k) -> int64_t {
        return llvm::lower_bound(pairs_, std::min(k, problem_.length - k)) - pairs_.begin();
      });
      const Val even = Take(Narrow(sums, axis, 0, count), axis, rows);
      const Val odd = TimesI(Take(Narrow(sums, axis, count, count), axis, rows));
      runs.push_back(is_first(run[0]) ? even + odd : even - odd);
    }
    return ir::Concat(runs, axis);
  }

  Val FromModes(Val x) const {
    const int64_t axis = problem_.axes[0];
    const Val padded = Pad(x, axis, 0, 1);
    // A mode that is not given is the row of zeros.
    const auto members = [&](bool is_image) {
      return Take(padded, axis, llvm::map_to_vector(pairs_, [&](int64_t k) -> int64_t {
                    if (is_image && 2 * k % problem_.length == 0) return std::ssize(modes_);
                    return llvm::find(modes_, is_image ? problem_.length - k : k) - modes_.begin();
                  }));
    };
    const Val first = members(false), image = members(true);
    return ir::Concat({first + image, TimesI(first - image)}, axis);
  }

  const Problem& problem_;
  const bool is_to_modes_;
  const Dims modes_, points_;
  // The smaller number of each pair.
  Shape pairs_;
};

// Of the reals that lie side by side, behind the axis of a complex transform.
int64_t RealsInRow(const Problem& problem, Val x) {
  return problem.is_real() ? 0 : 2 * ElementCount(x.shape().drop_front(problem.axes[0] + 1));
}

bool IsPaired(const Problem& problem, Val x, const Target& target) {
  constexpr int64_t kLeastRow = 16;
  return target.has_simd && RealsInRow(problem, x) >= kLeastRow;
}

}  // namespace

Val Table(Val like, const Shape& shape, const std::vector<C128>& values) {
  Array table = Array::Of(shape, values);
  if (!IsComplex(like.dtype())) {
    table = Array(DType::kF64, shape);
    llvm::transform(values, table.values<double>().begin(), [](C128 z) { return z.real(); });
  }
  return like.builder().Constant(*table.ConvertTo(like.dtype()));
}

double ProductInstructions(const Problem& problem, Val x, const Spans& given, const Spans& kept,
                           const Target& target) {
  const int64_t lanes = target.vector_bytes / ByteSize(RealOf(x.dtype()));
  if (IsPaired(problem, x, target)) {
    const int64_t row = RealsInRow(problem, x);
    const double size = PairedModes(problem, Positions(given), Positions(kept)).MatrixSize();
    return 2 * size * llvm::alignTo(row, lanes) / row;
  }
  return Count(given) * problem.from_parts() *
         llvm::alignTo(Count(kept) * problem.to_parts(), lanes);
}

Val ByProduct(const Problem& problem, Val x, const Spans& given, const Spans& kept,
              const Target& target) {
  // A norm's factor goes into the matrix, so that the scaled operand need not be stored.
  double scale = 1;
  if (auto scaled = x.value().getDefiningOp<ir::MulOp>()) {
    const std::optional<C128> factor = ir::SplatValue(scaled.getRhs());
    constexpr double kSmallest = 1e-12;
    if (factor && factor->imag() == 0 && factor->real() >= kSmallest && factor->real() <= 1 &&
        scaled.getLhs().getType() == scaled.getType()) {
      scale = factor->real();
      x = x.builder()(scaled.getLhs());
    }
  }
  if (IsPaired(problem, x, target)) {
    return PairedModes(problem, Positions(given), Positions(kept)).Transform(x, scale);
  }
  auto order = llvm::to_vector(llvm::seq(x.rank()));
  std::swap(order[problem.axes[0]], order.back());
  return Transpose(
      AlongLastAxis(problem, Transpose(x, order), Positions(given), Positions(kept), scale), order);
}

}  // namespace argand::passes::fft
