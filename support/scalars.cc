#include "support/scalars.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace argand::scalars {
namespace {

// Unsigned arithmetic wraps, where signed overflow would be undefined.
int64_t Add(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }
int64_t Subtract(int64_t a, int64_t b) { return static_cast<uint64_t>(a) - b; }
int64_t Multiply(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * b; }

int64_t Quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? Subtract(0, a) : a / b;
}

int64_t Power(int64_t base, int64_t exponent) {
  if (base == 1 || base == -1) return exponent % 2 == 0 ? 1 : base;
  if (exponent < 0) return 0;
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2, base = Multiply(base, base)) {
    if (exponent % 2 == 1) power = Multiply(power, base);
  }
  return power;
}

ExtendedComplex Extend(C128 z) { return z; }

ExtendedComplex Sign(ExtendedComplex z) { return z == Extended{0} ? 0 : z / std::abs(z); }

Extended Expm1(Extended x) { return std::expm1(x); }
Extended Log1p(Extended x) { return std::log1p(x); }

ExtendedComplex Expm1(ExtendedComplex z) {
  if (std::abs(z.real()) >= 1) return std::exp(z) - Extended{1};
  const Extended half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

ExtendedComplex Log1p(ExtendedComplex z) {
  if (std::abs(z) >= 0.5) return std::log(z + Extended{1});
  const Extended x = z.real();
  const Extended y = z.imag();
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

// C's cpow goes through the logarithm, which has no finite value at 0.
ExtendedComplex Power(ExtendedComplex base, ExtendedComplex exponent) {
  if (exponent == Extended{0}) return 1;
  if (base == Extended{0} && exponent.real() > 0) return 0;
  return std::pow(base, exponent);
}

}  // namespace

double Maximum(double a, double b) {
  if (std::isunordered(a, b)) return a + b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

double Minimum(double a, double b) { return -Maximum(-a, -b); }

int64_t Philox(uint64_t key, uint64_t stream, uint64_t position, bool upper) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array words = {low(position), high(position), low(stream), high(stream)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ (low(key) + round * 0x9E3779B9), low(second),
             high(first) ^ words[3] ^ (high(key) + round * 0xBB67AE85), low(first)};
  }
  return uint64_t{words[upper ? 3 : 1]} << 32 | words[upper ? 2 : 0];
}

// Narrowing the result to bool turns `add` into `or`.
template <>
Function<int64_t> Find(std::string_view op) {
  using T = int64_t;
  if (op == "floor" || op == "round" || op == "conj" || op == "real")
    return [](T x, T) { return x; };
  if (op == "imag") return [](T, T) { return T{0}; };
  if (op == "neg") return [](T x, T) { return Subtract(0, x); };
  if (op == "abs") return [](T x, T) { return x < 0 ? Subtract(0, x) : x; };
  if (op == "sign") return [](T x, T) { return std::clamp<T>(x, -1, 1); };
  if (op == "add") return Add;
  if (op == "sub") return Subtract;
  if (op == "mul") return Multiply;
  if (op == "pow") return Power;
  if (op == "max") return [](T a, T b) { return std::max(a, b); };
  if (op == "min") return [](T a, T b) { return std::min(a, b); };
  if (op == "quot") return Quotient;
  if (op == "rem") return [](T a, T b) { return Subtract(a, Multiply(Quotient(a, b), b)); };
  if (op == "and") return [](T a, T b) { return a & b; };
  if (op == "or") return [](T a, T b) { return a | b; };
  if (op == "xor") return [](T a, T b) { return a ^ b; };
  return nullptr;
}

#define ARGAND_REFERENCE(name, Exact, ...)       \
  if (op == #name) {                             \
    return [](T a, T b) {                        \
      [[maybe_unused]] const Exact x = a, y = b; \
      return static_cast<T>(__VA_ARGS__);        \
    };                                           \
  }

// What IEEE 754 rounds correctly stays in double: going through Extended would round it twice.
template <>
Function<double> Find(std::string_view op) {
  using T = double;
  if (op == "conj" || op == "real") return [](T x, T) { return x; };
  if (op == "imag") return [](T, T) { return 0.0; };
  if (op == "neg") return [](T x, T) { return -x; };
  if (op == "abs") return [](T x, T) { return std::abs(x); };
  if (op == "sign") return [](T x, T) -> T { return int{x > 0} - int{x < 0}; };
  if (op == "floor") return [](T x, T) { return std::floor(x); };
  if (op == "round") return [](T x, T) { return std::nearbyint(x); };
  if (op == "sqrt") return [](T x, T) { return std::sqrt(x); };
  if (op == "add") return [](T a, T b) { return a + b; };
  if (op == "sub") return [](T a, T b) { return a - b; };
  if (op == "mul") return [](T a, T b) { return a * b; };
  if (op == "div") return [](T a, T b) { return a / b; };
  if (op == "pow") return [](T a, T b) -> T { return std::pow(Extended{a}, Extended{b}); };
  if (op == "max") return Maximum;
  if (op == "min") return Minimum;
  if (op == "hypot") return [](T a, T b) -> T { return std::hypot(Extended{a}, Extended{b}); };
  if (op == "copysign") return [](T a, T b) { return std::copysign(a, b); };
  if (op == "rem") return [](T a, T b) { return std::fmod(a, b); };
#define ARGAND_UNARY ARGAND_BINARY
#define ARGAND_BINARY(Name, name, domain, summary, ...) \
  ARGAND_REFERENCE(name, Extended, __VA_ARGS__)
#include "support/elementwise.def"
  return nullptr;
}

template <>
Function<C128> Find(std::string_view op) {
  using T = C128;
  if (op == "conj") return [](T z, T) { return std::conj(z); };
  if (op == "real") return [](T z, T) { return T(z.real()); };
  if (op == "imag") return [](T z, T) { return T(z.imag()); };
  if (op == "neg") return [](T z, T) { return -z; };
  if (op == "abs") return [](T z, T) { return T(std::abs(Extend(z))); };
  if (op == "sign") return [](T z, T) { return T(Sign(z)); };
  if (op == "sqrt") return [](T z, T) { return T(std::sqrt(Extend(z))); };
  if (op == "add") return [](T a, T b) { return a + b; };
  if (op == "sub") return [](T a, T b) { return a - b; };
  if (op == "mul") return [](T a, T b) { return T(Extend(a) * Extend(b)); };
  if (op == "div") return [](T a, T b) { return T(Extend(a) / Extend(b)); };
  if (op == "pow") return [](T a, T b) { return T(Power(Extend(a), Extend(b))); };
#define ARGAND_IF_Float(...)
#define ARGAND_IF_Inexact ARGAND_REFERENCE
#define ARGAND_UNARY ARGAND_BINARY
#define ARGAND_BINARY(Name, name, domain, summary, ...) \
  ARGAND_IF_##domain(name, ExtendedComplex, __VA_ARGS__)
#include "support/elementwise.def"  // NOLINT(readability-duplicate-include): now for complex numbers.
  return nullptr;
}

}  // namespace argand::scalars
