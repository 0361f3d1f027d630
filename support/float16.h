// The two 16-bit float formats, which C++20 has no type for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace argand {

template <int kExponentBits>
class NarrowFloat {
 public:
  NarrowFloat() = default;

  // Rounds to the nearest value, ties to even.
  explicit NarrowFloat(double value) : bits_(std::signbit(value) ? kSign : 0) {
    if (!std::isfinite(value)) {
      bits_ |= std::isnan(value) ? kInfinity | (kImplicitOne >> 1) : kInfinity;
      return;
    }
    const int exponent = std::max(std::ilogb(value), 1 - kBias);
    const double significand = std::nearbyint(std::ldexp(std::abs(value), kFraction - exponent));
    // Adding the implicit one into the exponent field also carries a significand that rounded up.
    const double magnitude = (exponent + kBias - 1) * double{kImplicitOne} + significand;
    bits_ |= static_cast<uint16_t>(std::min<double>(magnitude, kInfinity));
  }

  explicit operator double() const {
    const int field = (bits_ & kInfinity) >> kFraction;
    const int fraction = bits_ & (kImplicitOne - 1);
    double magnitude = std::ldexp(field == 0 ? fraction : fraction + kImplicitOne,
                                  std::max(field, 1) - kBias - kFraction);
    if ((bits_ & kInfinity) == kInfinity) {
      magnitude = fraction == 0 ? std::numeric_limits<double>::infinity()
                                : std::numeric_limits<double>::quiet_NaN();
    }
    return (bits_ & kSign) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kFraction = 15 - kExponentBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr int kSign = 0x8000;
  static constexpr int kImplicitOne = 1 << kFraction;
  static constexpr int kInfinity = kSign - kImplicitOne;

  uint16_t bits_ = 0;
};

using Float16 = NarrowFloat<5>;
using BFloat16 = NarrowFloat<8>;

}  // namespace argand
