#include "support/array.h"

#include <cstdio>
#include <cstdlib>

#include "support/status.h"

namespace argand {
namespace {

[[noreturn]] void Misuse(const std::string& message) {
  std::fprintf(stderr, "argand::Array: %s\n", message.c_str());
  std::abort();
}

template <typename To, typename From>
To Cast(From value) {
  if constexpr (std::is_arithmetic_v<From> && std::is_arithmetic_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (!IsComplex(DTypeOf<From>())) {
    return To(static_cast<double>(value));
  } else if constexpr (IsComplex(DTypeOf<To>())) {
    return To(value);
  } else {
    return To(value.real());
  }
}

// Returns the first integer that does not fit, if there is one.
template <typename To, typename From>
std::optional<int64_t> CastAll(std::span<const From> values, To* results) {
  for (From value : values) {
    *results = Cast<To>(value);
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      if (int64_t{*results} != int64_t{value}) return value;
    }
    ++results;
  }
  return std::nullopt;
}

}  // namespace

Array::Array(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  const std::optional<int64_t> bytes = CheckedByteSize(dtype_, shape_);
  if (!bytes) Misuse(absl::StrCat(type_name(), " is not a possible type"));
  bytes_.resize(*bytes);
}

void Array::Expect(DType dtype, int64_t count) const {
  if (dtype != dtype_ || count != size()) {
    Misuse(absl::StrCat(type_name(), " does not hold ", count, " values of type ", NameOf(dtype)));
  }
}

C128 Array::at(int64_t index) const {
  if (index < 0 || index >= size()) Misuse(absl::StrCat(type_name(), " has no element ", index));
  return VisitDType(dtype_, [&]<typename T>(T) { return Cast<C128>(values<T>()[index]); });
}

absl::StatusOr<Array> Array::ConvertTo(DType dtype) const {
  if (dtype == dtype_) return *this;
  const auto refuse = [&](const std::string& loss) {
    return InvalidArgument("converting ", type_name(), " to ", NameOf(dtype), " would lose ", loss);
  };
  if (IsComplex(dtype_) && !IsComplex(dtype)) return refuse("the imaginary parts");
  if (IsInexact(dtype_) && !IsInexact(dtype)) return refuse("the fractions");

  Array result(dtype, shape_);
  const std::optional<int64_t> lost = VisitDType(dtype_, [&]<typename From>(From) {
    return VisitDType(dtype, [&]<typename To>(To) {
      return CastAll(values<From>(), result.values<To>().data());
    });
  });
  if (lost) return refuse(absl::StrCat("the value ", *lost));
  return result;
}

}  // namespace argand
