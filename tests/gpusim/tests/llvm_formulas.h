// Arithmetic that LLVM compiles to PTX and that the host evaluates too, for comparison.
#pragma once

namespace argand::gpusim {

using Word = unsigned long long;
using Floats2 = float __attribute__((vector_size(8)));
using Floats4 = float __attribute__((vector_size(16)));

inline constexpr int kLlvmFormulas = 8;

struct Quotient {
  double whole;
  float rest;
  int sign;
};

[[gnu::noinline]] static Quotient Divide(double a, float b) {
  const double whole = __builtin_floor(a / b);
  return {whole, static_cast<float>(__builtin_fma(-whole, b, a)), a < 0 ? -1 : 1};
}

inline void LlvmFormulas(Word a, Floats4 x, Word* out) {
  static constexpr Word kTable[] = {3, 1ULL << 63, 0, ~0ULL, 0x123456789ABCDEF};
  out[0] = static_cast<unsigned __int128>(a) * kTable[a % 5] >> 64;

  const auto low = static_cast<unsigned>(a);
  out[1] = low << 13 | static_cast<unsigned>(a / 7) >> 19;
  out[2] = __builtin_bit_cast(unsigned, __builtin_copysignf(x[0], x[1]));
  out[3] = __builtin_bit_cast(Word, Floats2{x[0], x[1]} * Floats2{x[3], x[2]});

  const Quotient quotient = Divide(x[2] * 100.0, x[3]);
  out[4] = __builtin_bit_cast(Word, quotient.whole * quotient.sign);
  out[5] = __builtin_bit_cast(unsigned, __builtin_sqrtf(__builtin_fabsf(quotient.rest)));

  // Indexed by data, so it lives in local memory.
  unsigned counts[16] = {};
  for (Word rest = a; rest != 0; rest >>= 4) ++counts[rest % 16];
  out[6] = counts[a % 13];
  out[7] = static_cast<long long>(x[0] * 1000) / static_cast<signed char>(low | 1);
}

}  // namespace argand::gpusim
