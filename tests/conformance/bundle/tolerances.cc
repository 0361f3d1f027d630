#include "tests/conformance/bundle/tolerances.h"

#include <cmath>

#include "support/status.h"
#include "tests/support/setting.h"

namespace argand::conformance {
namespace {

constexpr double kMargin = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double EpsilonOf(DType dtype) {
  if (!IsInexact(dtype)) return 0;
  if (ByteSize(RealOf(dtype)) == 2) return dtype == DType::kF16 ? 0x1p-10 : 0x1p-7;
  return RealOf(dtype) == DType::kF32 ? 0x1p-23 : 0x1p-52;
}

double Distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? kInfinity : std::abs(a - b);
}

void Widen(Array& tolerances, const Array& actual, const Array& expected) {
  const std::span<double> own = tolerances.values<double>();
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    const C128 a = actual.at(i), e = expected.at(i);
    const double last_bit =
        std::isfinite(std::abs(e)) ? EpsilonOf(expected.dtype()) * std::abs(e) : 0;
    const double distance = std::hypot(Distance(a.real(), e.real()), Distance(a.imag(), e.imag()));
    // Powers of two take little room in the bundle.
    own[i] =
        std::max(own[i], std::exp2(std::ceil(std::log2(kMargin * std::max(distance, last_bit)))));
  }
}

}  // namespace

absl::StatusOr<NamedArrays> MeasureTolerances(
    const NamedArrays& expected, bool calls_libraries,
    const std::function<absl::StatusOr<NamedArrays>()>& replay) {
  NamedArrays tolerances;
  for (const auto& [name, value] : expected)
    tolerances.emplace(name, Array(DType::kF64, value.shape()));
  // The opposite moves put a result that lies on a kink on each side of it. The others make it
  // unlikely that the moves all cancel in a later sum.
  for (const char* errors : {"0", "16", "-16", "17", "18", "19", "20"}) {
    const Setting rounding("GPUSIM_ROUNDING", errors);
    ARGAND_ASSIGN_OR_RETURN(const NamedArrays actual, replay());
    for (auto& [name, own] : tolerances) Widen(own, actual.at(name), expected.at(name));
    if (!calls_libraries) break;
  }
  return tolerances;
}

}  // namespace argand::conformance
