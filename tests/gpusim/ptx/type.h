// PTX's fundamental types. A register holds any of them in the low bits of 64; the others are junk.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "support/float16.h"

namespace argand::gpusim {

using Bits = uint64_t;

struct Type {
  enum Kind { kUnsigned, kSigned, kFloat, kBFloat };

  // From a name such as "u32" or "bf16x2".
  static std::optional<Type> Parse(const std::string& name);

  bool is_signed() const { return kind == kSigned; }
  bool is_float() const { return kind == kFloat || kind == kBFloat; }
  int bytes() const { return bits * count / 8; }
  Bits mask() const { return ~Bits{0} >> (64 - bits); }
  Bits top_bit() const { return Bits{1} << (bits - 1); }

  // Extends an integer to 64 bits, as its signedness says.
  Bits Extend(Bits value) const {
    const Bits sign = is_signed() ? top_bit() : 0;
    return ((value & mask()) ^ sign) - sign;
  }
  // An integer's rank: ranks compare as unsigned numbers.
  Bits Rank(Bits value) const { return (value & mask()) ^ (is_signed() ? top_bit() : 0); }

  double ToDouble(Bits value) const {
    if (bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(value));
    if (bits == 64) return std::bit_cast<double>(value);
    const auto half = static_cast<uint16_t>(value);
    return kind == kFloat ? static_cast<double>(std::bit_cast<Float16>(half))
                          : static_cast<double>(std::bit_cast<BFloat16>(half));
  }
  // Rounds to nearest.
  template <typename Real>
  Bits FromReal(Real value) const {
    if (bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
    const auto wide = static_cast<double>(value);
    if (bits == 64) return std::bit_cast<Bits>(wide);
    return kind == kFloat ? std::bit_cast<uint16_t>(Float16(wide))
                          : std::bit_cast<uint16_t>(BFloat16(wide));
  }
  // Turns a subnormal float into a zero of its sign.
  Bits Flush(Bits value) const {
    const int fraction = bits == 64 ? 52 : bits == 32 ? 23 : kind == kFloat ? 10 : 7;
    return (value & (top_bit() - 1)) >> fraction == 0 ? value & top_bit() : value;
  }

  Kind kind;
  int bits;       // Of one element.
  int count = 1;  // 2 for the packed x2 types.
};

}  // namespace argand::gpusim
