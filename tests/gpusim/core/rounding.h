// Rounding errors that a real library may make. NVIDIA states no order of sums, and cuDNN may go
// through Winograd's or Fourier's transforms, where not even small integers stay exact.
#pragma once

#include <bit>
#include <complex>
#include <random>

#include "tests/gpusim/core/settings.h"

namespace argand::gpusim {

// With GPUSIM_ROUNDING=N, moves each result of one call by a normal deviate of N rounding errors.
// Each size of N has its own pattern, and -N has the opposite one.
class Rounding {
 public:
  static constexpr double kTf32Epsilon = 0x1p-10;

  // `last_bit` is a 16-bit result's epsilon. Such a result's last bit changes too: always from an N
  // of 16 on, as it could beside a tie.
  explicit Rounding(double last_bit = 0) : last_bit_(last_bit) {}

  bool is_on() const { return errors_ != 0; }

  // `error` is one rounding error of the terms that `value` sums.
  double Move(double value, double error) {
    if (!is_on() || !std::isfinite(value) || !std::isfinite(error)) return value;
    // With the value, so that two calls differ.
    const uint64_t bits = (random_() ^ std::bit_cast<uint64_t>(value)) * 0x9E3779B97F4A7C15;
    std::minstd_rand own(bits >> 32);
    const double deviate = std::normal_distribution()(own);
    const double narrow = std::copysign(1 + std::abs(deviate), deviate) * last_bit_ * value / 16;
    return value + errors_ * (deviate * error + narrow);
  }

  std::complex<double> Move(std::complex<double> value, double error) {
    return {Move(value.real(), error), Move(value.imag(), error)};
  }

 private:
  const double last_bit_;
  const int errors_ = NumberIn("GPUSIM_ROUNDING").value_or(0);
  std::mt19937_64 random_{static_cast<uint64_t>(std::abs(errors_))};
};

}  // namespace argand::gpusim
