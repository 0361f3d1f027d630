// Precision policies, which change the dtypes of a whole program when it is compiled.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace argand {

// No policy touches integers or bools, or turns a complex number into a real one.
enum class Precision {
  kAsWritten,
  k64,         // f64 and c128.
  k32,         // f32 and c64.
  kBF16Mixed,  // As k32, but real matmuls run in bf16.
};

// "64", "32" or "bf16-mixed", and empty for kAsWritten.
std::string NameOf(Precision precision);
absl::StatusOr<Precision> ParsePrecision(std::string_view name);

}  // namespace argand
