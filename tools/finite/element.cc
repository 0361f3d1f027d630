#include "tools/finite/element.h"

#include <cmath>

#include "absl/strings/str_format.h"

#include "support/scalars.h"

namespace argand::finite {
namespace {

template <typename Wide>
bool Holds(std::string_view name, Wide a, Wide b) {
  if constexpr (!std::is_same_v<Wide, C128>) {
    if (name.ends_with("lt")) return a < b;
    if (name.ends_with("le")) return a <= b;
    if (name.ends_with("gt")) return a > b;
    if (name.ends_with("ge")) return a >= b;
  }
  return name.ends_with("eq") == (a == b);
}

template <typename Wide>
std::optional<Element> ApplyTo(std::string_view name, Wide a, Wide b) {
  if (name.starts_with("compare")) return Element::Integer(Holds(name, a, b));
  const scalars::Function<Wide> function = scalars::Find<Wide>(name);
  if (function == nullptr) return std::nullopt;
  if constexpr (std::is_integral_v<Wide>) {
    return Element::Integer(function(a, b));
  } else {
    return Element{function(a, b)};
  }
}

int64_t Truncate(double x) {
  if (std::abs(x) < 0x1p63) return static_cast<int64_t>(x);
  return std::isnan(x) ? 0 : x > 0 ? INT64_MAX : INT64_MIN;
}

}  // namespace

std::optional<Flaw> FlawOf(C128 number) {
  const double re = number.real(), im = number.imag();
  if (std::isfinite(re) && std::isfinite(im)) return std::nullopt;
  if (std::isnan(re) || std::isnan(im)) return Flaw::kNan;
  return (std::isinf(re) ? re : im) > 0 ? Flaw::kInfinity : Flaw::kMinusInfinity;
}

std::string NameOf(Flaw flaw) {
  return flaw == Flaw::kNan ? "NaN" : flaw == Flaw::kInfinity ? "inf" : "-inf";
}

Element Element::At(const Array& array, int64_t index) {
  if (array.dtype() == DType::kI64) return Integer(array.values<int64_t>()[index]);
  const C128 number = array.at(index);
  return IsInexact(array.dtype()) ? Element{number} : Integer(Truncate(number.real()));
}

std::optional<Element> Apply(std::string_view name, DType dtype,
                             std::span<const Element> operands) {
  if (operands.empty()) return std::nullopt;
  const Element &a = operands.front(), &b = operands.back();
  if (name == "convert" || name == "check_index") {
    return Element{a.number, IsInexact(dtype) ? Truncate(a.number.real()) : a.integer};
  }
  if (name == "complex") return Element{{a.number.real(), b.number.real()}};
  if (name.starts_with("philox") && operands.size() == 3) {
    return Element::Integer(
        scalars::Philox(a.integer, operands[1].integer, b.integer, name.ends_with("upper")));
  }
  if (IsComplex(dtype)) return ApplyTo(name, a.number, b.number);
  if (IsFloat(dtype)) return ApplyTo(name, a.number.real(), b.number.real());
  return ApplyTo(name, a.integer, b.integer);
}

Element Round(Element element, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, bool>) {
      element = Element::Integer(element.number != 0.0);
    } else if constexpr (std::is_integral_v<T>) {
      element = Element::Integer(static_cast<T>(element.integer));
    } else if constexpr (IsComplex(DTypeOf<T>())) {
      element.number = T(element.number);
    } else {
      element.number = static_cast<double>(T(element.number.real()));
    }
    return std::move(element);
  });
}

std::string Format(C128 number) {
  if (number.imag() == 0) return absl::StrFormat("%g", number.real());
  return absl::StrFormat("%g%+gi", number.real(), number.imag());
}

}  // namespace argand::finite
