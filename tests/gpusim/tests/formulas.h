// Compiled for both sides, so that the host compiler and libm check nvcc and the interpreter.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define GPUSIM_BOTH __device__ __noinline__
#else
#define GPUSIM_BOTH inline
#endif

namespace argand::gpusim {

inline constexpr int kIntegerFormulas = 14;
inline constexpr int kRealFormulas = 14;

GPUSIM_BOTH void IntegerFormulas(uint64_t a, uint64_t b, uint64_t* out) {
  const auto x = static_cast<int32_t>(a);
  const auto y = static_cast<int32_t>(b);
  const auto u = static_cast<uint32_t>(a);
  int table[8];
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign extension is what is tested.
  for (int i = 0; i < 8; ++i) table[i] = static_cast<int8_t>(a >> (8 * i));
  out[0] = a * b + a;
  out[1] = static_cast<int64_t>(a) / (y | 1);
  out[2] = a % (b >> 20 | 1);
  out[3] = x / 7 + x % (y >> 9 | 1);
  out[4] = int64_t{x} * y;
  out[5] = static_cast<int64_t>(a) / 1000 + a / 10;
  out[6] = u << (b % 32) | u >> (-b % 32);
  out[7] = (x >> (b % 32)) ^ (a >> (b % 64));
  out[8] = x < y ? x : y;
  out[9] = (a < b) + 2 * (x >= y) + 4 * (static_cast<int16_t>(a) > static_cast<int16_t>(b));
  out[10] = table[b % 8];
  out[11] = (u >> 24) | (u >> 8 & 0xFF00) | (u << 8 & 0xFF0000) | (u << 24);
  out[12] = static_cast<int64_t>(static_cast<float>(x)) + static_cast<uint64_t>(a / 3.0);
  out[13] = static_cast<uint16_t>(a) / (static_cast<uint8_t>(b) | 1);
}

template <typename T>
GPUSIM_BOTH void RealFormulas(T x, T* out) {
  const T small = std::fmod(x, T{4});
  out[0] = std::sin(x);
  out[1] = std::cos(x);
  out[2] = std::exp(small);
  out[3] = std::log(std::fabs(x));
  out[4] = std::tanh(small);
  out[5] = std::erf(small);
  out[6] = std::pow(std::fabs(x), T{0.75});
  out[7] = std::sqrt(std::fabs(x));
  out[8] = std::atan2(x, T{-2});
  out[9] = std::hypot(x, T{3});
  out[10] = std::floor(x) + std::copysign(std::rint(small), -x);
  out[11] = 1 / x;
  out[12] = std::log1p(std::fabs(small));
  out[13] = std::fmax(x, T{1});
}

struct Path {
  int steps;
  uint64_t peak;
};

// The Collatz walk from `start` down to 1.
GPUSIM_BOTH Path Walk(uint64_t start) {
  Path path = {0, start};
  for (; start != 1; ++path.steps) {
    start = start % 2 == 0 ? start / 2 : 3 * start + 1;
    if (start > path.peak) path.peak = start;
  }
  return path;
}

}  // namespace argand::gpusim
