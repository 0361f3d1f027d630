#include "support/precision.h"

#include <array>

#include "support/status.h"

namespace argand {
namespace {

// In the enumeration's order.
constexpr std::array<std::string_view, 4> kNames = {"", "64", "32", "bf16-mixed"};

}  // namespace

std::string NameOf(Precision precision) { return std::string(kNames[static_cast<int>(precision)]); }

absl::StatusOr<Precision> ParsePrecision(std::string_view name) {
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<Precision>(index);
  }
  return InvalidArgument("the precision must be 64, 32 or bf16-mixed, but is '", std::string(name),
                         "'");
}

}  // namespace argand
