#include "tests/gpusim/cufft/transform.h"

#include <array>
#include <complex>
#include <numbers>
#include <numeric>

#include "tests/gpusim/core/rounding.h"

namespace argand::gpusim::cufft {
namespace {

using Complex = std::complex<double>;
using Values = std::vector<Complex>;

// Exact at whole quarter turns.
Complex Root(int64_t k, int64_t n, int direction) {
  const Complex root(std::polar(1.0L, direction * 2 * std::numbers::pi_v<long double> * k / n));
  return 4 * k % n == 0 ? Complex(std::round(root.real()), std::round(root.imag())) : root;
}

// n points that lie `stride` apart, by the least factor of n. `roots` has a multiple of n.
void Dft(const Complex* x, int64_t stride, int64_t n, const Values& roots, Complex* y) {
  int64_t radix = 2;
  while (radix < n && n % radix != 0) ++radix;
  const int64_t rest = n / radix, unit = std::ssize(roots) / n;
  Values parts(n);
  for (int64_t q = 0; q < radix; ++q) {
    if (rest == 1) parts[q] = x[q * stride];
    if (rest > 1) Dft(x + q * stride, stride * radix, rest, roots, &parts[q * rest]);
  }
  for (int64_t k = 0; k < n; ++k) {
    // A running sum in double would lose more at a large prime than cuFFT does.
    std::complex<long double> sum = parts[k % rest];
    for (int64_t q = 1, power = k; q < radix; ++q, power += k - (power + k >= n ? n : 0)) {
      sum += parts[q * rest + k % rest] * roots[power * unit];
    }
    y[k] = Complex(sum);
  }
}

void TransformAxis(Values& values, int64_t inner, const Values& roots) {
  const int64_t n = std::ssize(roots);
  Values line(n);
  for (int64_t number = 0; n > 1 && number < std::ssize(values) / n; ++number) {
    Complex* first = &values[number / inner * n * inner + number % inner];
    Dft(first, inner, n, roots, line.data());
    for (int64_t k = 0; k < n; ++k) first[k * inner] = line[k];
  }
}

// The position whose frequency along each axis is the opposite.
int64_t MirrorImage(int64_t position, const std::vector<int64_t>& lengths) {
  int64_t image = 0;
  int64_t stride = 1;
  for (size_t axis = lengths.size(); axis-- > 0; stride *= lengths[axis]) {
    image += (lengths[axis] - position / stride % lengths[axis]) % lengths[axis] * stride;
  }
  return image;
}

// Fills in the bins that the input leaves out, and checks those that it holds twice.
void Complete(Values& values, const Transform& transform) {
  const int64_t n = transform.lengths.back();
  double largest = 0;
  for (const Complex& value : values) largest = std::max(largest, std::abs(value));
  const double rounding = largest * (transform.is_double() ? 1e-13 : 1e-5);
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    const Complex implied = std::conj(values[MirrorImage(at, transform.lengths)]);
    if (2 * (at % n) > n) values[at] = implied;
    if (2 * (at % n) % n == 0 && std::abs(values[at] - implied) > rounding) {
      Violate(CUDA_ERROR_LAUNCH_FAILED, "the input is not Hermitian at bin ", at % n, " of row ",
              at / n);
    }
  }
}

template <typename Real>
void ComputeAs(const Transform& transform, int direction, const Real* input, Real* output) {
  const int64_t n = transform.lengths.back();
  const int64_t points = transform.input.count() / transform.input.sizes.back() * n;
  std::vector<Values> roots;
  for (int64_t length : transform.lengths) {
    Values& of_axis = roots.emplace_back();
    for (int64_t k = 0; k < length; ++k) {
      of_axis.push_back(Root(k, length, direction));
    }
  }
  Rounding rounding;
  for (int64_t batch = 0; batch < transform.batch; ++batch) {
    Values values(points);
    const auto for_each = [&](const Layout& layout, auto* data, auto visit) {
      for (int64_t i = 0; i < layout.count(); ++i) {
        const int64_t offset = batch * layout.distance + i * layout.stride;
        visit(values[i / layout.sizes.back() * n + i % layout.sizes.back()],
              data + offset * (layout.real ? 1 : 2));
      }
    };
    for_each(transform.input, input, [&](Complex& value, const Real* parts) {
      value = Complex(parts[0], transform.input.real ? 0 : parts[1]);
    });
    if (transform.output.real) Complete(values, transform);
    // Every bin sums all the points.
    double norm = 0;
    if (rounding.is_on()) {
      for (const Complex& value : values) norm = std::hypot(norm, std::abs(value));
    }
    int64_t inner = points;
    for (const Values& of_axis : roots)
      TransformAxis(values, inner /= std::ssize(of_axis), of_axis);
    for_each(transform.output, output, [&](const Complex& exact, Real* parts) {
      const Complex value =
          rounding.Move(exact, std::numeric_limits<Real>::epsilon() * (norm + std::abs(exact)));
      parts[0] = static_cast<Real>(value.real());
      if (!transform.output.real) parts[1] = static_cast<Real>(value.imag());
    });
  }
}

}  // namespace

int64_t Layout::count() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

library::Access AccessOf(const Transform& transform, const Layout& layout, const char* name,
                         library::Access::Mode mode, const void* address) {
  // The real side is aligned as a complex number too.
  const int64_t complex_bytes = transform.is_double() ? 16 : 8;
  const int64_t size = complex_bytes / (layout.real ? 2 : 1);
  library::Access access{name, mode, address, static_cast<uint64_t>(complex_bytes), size};
  std::array<library::Access::Repeat, 2> repeats = {
      {{layout.count(), layout.stride * size}, {transform.batch, layout.distance * size}}};
  if (layout.distance < layout.stride) std::swap(repeats[0], repeats[1]);
  for (const library::Access::Repeat& repeat : repeats) {
    if (repeat.stride == access.bytes) {
      access.bytes *= repeat.count;
    } else {
      access.repeats.push_back(repeat);
    }
  }
  return access;
}

void Compute(const Transform& transform, int direction, const std::byte* input, std::byte* output) {
  if (transform.is_double()) {
    return ComputeAs(transform, direction, reinterpret_cast<const double*>(input),
                     reinterpret_cast<double*>(output));
  }
  ComputeAs(transform, direction, reinterpret_cast<const float*>(input),
            reinterpret_cast<float*>(output));
}

}  // namespace argand::gpusim::cufft
