#include "tests/gpusim/cudnn/arithmetic.h"

#include <algorithm>
#include <numeric>

#include "support/float16.h"
#include "tests/gpusim/core/rounding.h"
#include "tests/gpusim/core/tf32.h"

namespace argand::gpusim::cudnn {
namespace {

// For each tap, and then each output of a channel, the input that they read, or -1 in the padding.
std::vector<int64_t> InputsRead(const Problem& problem) {
  const auto& [input, weight, output] = problem.tensors;
  const Sliding& sliding = problem.sliding;
  std::vector<int64_t> reads;
  for (int64_t tap = 0; tap < ElementCount(weight, 2); ++tap) {
    for (int64_t place = 0; place < ElementCount(output, 2); ++place) {
      int64_t read = 0;
      for (size_t axis = 0; axis < sliding.strides.size() && read >= 0; ++axis) {
        const auto along = [&](const Tensor& tensor, int64_t flat) {
          return flat / ElementCount(tensor, axis + 3) % tensor.sizes[axis + 2];
        };
        const int64_t at = along(output, place) * sliding.strides[axis] +
                           along(weight, tap) * sliding.dilations[axis] - sliding.padding[axis];
        read = at < 0 || at >= input.sizes[axis + 2] ? -1 : read * input.sizes[axis + 2] + at;
      }
      reads.push_back(read);
    }
  }
  return reads;
}

void AddProducts(const Problem& problem, std::array<std::vector<double>, 3>& values) {
  const auto& [input, weight, output] = problem.tensors;
  const std::vector<int64_t> reads = InputsRead(problem);
  const int64_t taps = ElementCount(weight, 2), places = ElementCount(output, 2);
  const int64_t filters = weight.sizes[0], channels = weight.sizes[1];
  for (int64_t plane = 0; plane < output.sizes[0] * filters; ++plane) {
    double* y = &values[kOutput][plane * places];
    const int64_t group = plane / (filters / problem.sliding.groups);
    for (int64_t k = 0; k < channels * taps; ++k) {
      double* x = &values[kInput][(group * channels + k / taps) * ElementCount(input, 2)];
      double& w = values[kWeight][plane % filters * channels * taps + k];
      const int64_t* read = &reads[k % taps * places];
      for (int64_t place = 0; place < places; ++place) {
        if (read[place] < 0) continue;
        if (problem.role == kInput) x[read[place]] += w * y[place];
        if (problem.role == kWeight) w += x[read[place]] * y[place];
        if (problem.role == kOutput) y[place] += x[read[place]] * w;
      }
    }
  }
}

// The most that any element's terms add up to in size. A transform spreads that element's rounding
// errors to the others.
double LargestTerms(const Problem& problem, std::array<std::vector<double>, 3> values) {
  for (std::vector<double>& tensor : values) {
    for (double& x : tensor) x = std::abs(x);
  }
  AddProducts(problem, values);
  return std::ranges::max(values[problem.role]);
}

template <typename T>
void ConvolveAs(const Problem& problem, std::span<std::byte* const> data) {
  // Tensor cores are cuDNN's default.
  const bool is_tf32 = std::is_same_v<T, float> && problem.sliding.math != CUDNN_FMA_MATH;
  std::array<std::vector<double>, 3> values;
  for (const Role role : {kInput, kWeight, kOutput}) {
    values[role].resize(ElementCount(problem.tensors[role]));
    if (role == problem.role) continue;
    std::ranges::transform(std::span(reinterpret_cast<T*>(data[role]), values[role].size()),
                           values[role].begin(), [](T x) { return static_cast<double>(x); });
    if (is_tf32) {
      for (double& x : values[role]) x = ToTf32(static_cast<float>(x));
    }
  }
  const std::array factors = values;
  AddProducts(problem, values);
  if (Rounding rounding(sizeof(T) > 2                ? 0
                        : std::is_same_v<T, Float16> ? 0x1p-10
                                                     : 0x1p-7);
      rounding.is_on()) {
    using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const double epsilon = is_tf32 ? Rounding::kTf32Epsilon : std::numeric_limits<Sum>::epsilon();
    const double error = epsilon * LargestTerms(problem, factors);
    for (double& x : values[problem.role]) x = rounding.Move(x, error);
  }
  std::ranges::transform(values[problem.role], reinterpret_cast<T*>(data[problem.role]),
                         [](double x) { return static_cast<T>(x); });
}

}  // namespace

int64_t ElementBytes(const Tensor& tensor) {
  if (tensor.type == CUDNN_DATA_DOUBLE) return 8;
  return tensor.type == CUDNN_DATA_FLOAT ? 4 : 2;
}

int64_t ElementCount(const Tensor& tensor, size_t first_axis) {
  return std::reduce(tensor.sizes.begin() + first_axis, tensor.sizes.end(), int64_t{1},
                     std::multiplies<>());
}

void Convolve(const Problem& problem, std::span<std::byte* const> data) {
  const cudnnDataType_t type = problem.tensors[kInput].type;
  if (type == CUDNN_DATA_HALF) return ConvolveAs<Float16>(problem, data);
  if (type == CUDNN_DATA_BFLOAT16) return ConvolveAs<BFloat16>(problem, data);
  if (type == CUDNN_DATA_FLOAT) return ConvolveAs<float>(problem, data);
  ConvolveAs<double>(problem, data);
}

}  // namespace argand::gpusim::cudnn
