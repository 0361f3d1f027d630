// One element of a tensor, which knows where it came from if it is not finite.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "support/array.h"

namespace argand::finite {

enum class Flaw { kNan, kInfinity, kMinusInfinity };

// Nothing for a finite number. A complex one is NaN if either part is.
std::optional<Flaw> FlawOf(C128 number);
// "NaN", "inf" or "-inf".
std::string NameOf(Flaw flaw);
using argand::NameOf;

// How a NaN or an infinity came to be.
struct Cause {
  Flaw flaw;
  // The node that made it, or that took it up if it was given.
  size_t node;
  // Whether an input, a state or a constant held it.
  bool given = false;
  // As in "model.py:12: log of -1.5 makes NaN".
  std::string text;
  // If a NaN was made of an infinity, as in 0 * inf: how that came to be.
  std::shared_ptr<const Cause> infinity;
};

struct Element {
  static Element Integer(int64_t value) { return {static_cast<double>(value), value}; }
  static Element At(const Array& array, int64_t index);

  C128 number;
  // For bools and integers, which `number` may have rounded.
  int64_t integer = 0;
  // Set if `number` is not finite.
  std::shared_ptr<const Cause> cause;
};

// The pointwise op `name` on operands of `dtype`, before rounding and without a cause. Nothing if
// there is no such op.
std::optional<Element> Apply(std::string_view name, DType dtype, std::span<const Element> operands);

// As `dtype` holds it.
Element Round(Element element, DType dtype);

// "-1.5" or "1+2i".
std::string Format(C128 number);

}  // namespace argand::finite
