// Interprets a single op and compares its result, bit for bit, with one worked out by hand.
#pragma once

#include <cmath>
#include <initializer_list>
#include <string_view>

#include "gtest/gtest.h"

#include "support/array.h"

namespace argand::ir {

inline constexpr double kInf = HUGE_VAL;
inline constexpr double kNaN = NAN;

template <typename T>
Array Vector(std::initializer_list<T> values) {
  return Array::Of<T>({std::ssize(values)}, values);
}

inline Array Bools(std::initializer_list<bool> values) { return Vector(values); }
inline Array U8s(std::initializer_list<uint8_t> values) { return Vector(values); }
inline Array I32s(std::initializer_list<int32_t> values) { return Vector(values); }
inline Array I64s(std::initializer_list<int64_t> values) { return Vector(values); }
inline Array F32s(std::initializer_list<float> values) { return Vector(values); }
inline Array F64s(std::initializer_list<double> values) { return Vector(values); }
inline Array C64s(std::initializer_list<C64> values) { return Vector(values); }

// `op` is written without its dialect and types, and calls its operands %a, %b and %c. Zeros must
// have the expected sign, while any NaN matches any other.
testing::AssertionResult Gives(std::string_view op, const std::vector<Array>& operands,
                               const Array& expected);

}  // namespace argand::ir
