// Tensors in host memory: what users pass to a step and read back from it.
#pragma once

#include <complex>
#include <cstddef>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"

#include "support/dtype.h"
#include "support/float16.h"

namespace argand {

using C64 = std::complex<float>;
using C128 = std::complex<double>;

// The C++ type of each DType, in the enumeration's order.
using ElementTypes =
    std::tuple<bool, uint8_t, int32_t, int64_t, Float16, BFloat16, float, double, C64, C128>;

template <typename T, size_t kIndex = 0>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<kIndex, ElementTypes>>) {
    return kAllDTypes[kIndex];
  } else {
    return DTypeOf<T, kIndex + 1>();
  }
}

// Calls `visitor` with a zero of the C++ type that `dtype` names.
template <size_t kIndex = 0, typename Visitor>
decltype(auto) VisitDType(DType dtype, const Visitor& visitor) {
  if constexpr (kIndex + 1 < kAllDTypes.size()) {
    if (dtype != kAllDTypes[kIndex]) return VisitDType<kIndex + 1>(dtype, visitor);
  }
  return visitor(std::tuple_element_t<kIndex, ElementTypes>{});
}

// Dense and row-major, with complex numbers interleaved. Copies are deep.
//
// An impossible shape, a count of values that differs from the shape's, and a `values<T>()` of
// another type are bugs in the caller, not bad data: they stop the program with a message.
class Array {
 public:
  Array() : Array(DType::kF32, {0}) {}

  // Filled with zeros.
  Array(DType dtype, Shape shape);

  template <typename T>
  static Array Of(Shape shape, const std::vector<T>& values) {
    Array array(DTypeOf<T>(), std::move(shape));
    array.Expect(DTypeOf<T>(), values.size());
    std::copy(values.begin(), values.end(), array.values<T>().begin());
    return array;
  }

  template <typename T>
  static Array Scalar(T value) {
    return Of<T>({}, {value});
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return ElementCount(shape_); }
  std::string type_name() const { return TypeName(dtype_, shape_); }

  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  template <typename T>
  std::span<T> values() {
    Expect(DTypeOf<T>(), size());
    return {reinterpret_cast<T*>(bytes_.data()), static_cast<size_t>(size())};
  }

  template <typename T>
  std::span<const T> values() const {
    return const_cast<Array*>(this)->values<T>();
  }

  // The element at a row-major position, whatever the dtype.
  C128 at(int64_t index) const;

  // Rounds floats and complex numbers. Refuses to drop an imaginary part, to turn a float into an
  // integer, and an integer that does not fit.
  absl::StatusOr<Array> ConvertTo(DType dtype) const;

  // The same type and the same bits.
  bool operator==(const Array&) const = default;

 private:
  void Expect(DType dtype, int64_t count) const;

  DType dtype_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

using NamedArrays = std::map<std::string, Array>;

}  // namespace argand
