#include "tools/argand_run_report.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include "support/status.h"

namespace argand {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string Describe(const EntrySignature& entry) {
  std::string text = absl::StrFormat("entry %s: %d nodes, %d bytes of arena\n", entry.name,
                                     entry.node_count, entry.arena_bytes);
  int width = 0;
  for (const BufferSignature& buffer : entry.buffers)
    width = std::max<int>(width, buffer.name.size());
  for (BufferRole role : {BufferRole::kInput, BufferRole::kOutput, BufferRole::kState}) {
    for (const BufferSignature& buffer : entry.buffers) {
      if (buffer.role != role) continue;
      const bool is_state = role == BufferRole::kState;
      absl::StrAppendFormat(&text, "  %-6s  %-*s  %s%s%s\n", NameOf(role), width, buffer.name,
                            buffer.type_name(), is_state && buffer.written ? ", updated" : "",
                            is_state && !buffer.has_initial_value ? ", no initial value" : "");
    }
  }
  return text;
}

// Exact, where a double would round.
int64_t IntegerAt(const Array& array, int64_t index) {
  return array.dtype() == DType::kI64 ? array.values<int64_t>()[index]
                                      : static_cast<int64_t>(array.at(index).real());
}

bool Identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// The error as a multiple of what is allowed.
double Excess(const Array& actual, const Array& expected, int64_t index, Tolerance tolerance) {
  if (!IsInexact(actual.dtype()) && !IsInexact(expected.dtype())) {
    return IntegerAt(actual, index) == IntegerAt(expected, index) ? 0 : kInfinity;
  }
  const C128 a = actual.at(index);
  const C128 e = expected.at(index);
  if (Identical(a.real(), e.real()) && Identical(a.imag(), e.imag())) return 0;
  const double excess = std::abs(a - e) / (tolerance.absolute + tolerance.relative * std::abs(e));
  return std::isnan(excess) ? kInfinity : excess;
}

double Peak(const Array& array) {
  double peak = 0;
  for (int64_t i = 0, count = array.size(); i < count; ++i) {
    if (const double size = std::abs(array.at(i)); std::isfinite(size)) peak = std::max(peak, size);
  }
  return peak;
}

// As in "w[3,0]".
std::string ElementName(const std::string& name, const Shape& shape, int64_t index) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return shape.empty() ? name : absl::StrCat(name, "[", absl::StrJoin(position, ","), "]");
}

}  // namespace

std::string Describe(const Signature& signature) {
  std::string text =
      absl::StrFormat("target: %s (%s)\n", NameOf(signature.target), signature.architecture);
  for (const EntrySignature& entry : signature.entries) text += Describe(entry);
  return text;
}

std::string DescribeRun(const std::string& device, int64_t steps, double seconds) {
  std::string text = absl::StrCat("ran ", steps, steps == 1 ? " step" : " steps", " on ", device);
  if (steps > 0) absl::StrAppendFormat(&text, ", %.3f ms a step", 1000 * seconds / steps);
  return text + '\n';
}

std::string FormatElement(const Array& array, int64_t index) {
  if (!IsInexact(array.dtype())) return absl::StrCat(IntegerAt(array, index));
  const int digits = RealOf(array.dtype()) == DType::kF64 ? 15 : 7;
  const C128 value = array.at(index);
  if (!IsComplex(array.dtype())) return absl::StrFormat("%.*g", digits, value.real());
  return absl::StrFormat("%.*g%+.*gi", digits, value.real(), digits, value.imag());
}

absl::Status Compare(const NamedArrays& actual, const NamedArrays& expected, Tolerance tolerance) {
  if (expected.empty()) return InvalidArgument("there are no tensors to compare");
  int64_t wrong = 0;
  double worst_excess = 0;
  std::string worst;
  for (const auto& [name, wanted] : expected) {
    const auto found = actual.find(name);
    if (found == actual.end()) return InvalidArgument("there is no output or state '", name, "'");
    const Array& got = found->second;
    if (got.shape() != wanted.shape()) {
      return InvalidArgument("'", name, "' is ", got.type_name(), ", but ", wanted.type_name(),
                             " was expected");
    }
    const Tolerance own{tolerance.relative, tolerance.absolute + tolerance.of_peak * Peak(wanted)};
    for (int64_t i = 0, count = got.size(); i < count; ++i) {
      const double excess = Excess(got, wanted, i, own);
      if (excess <= 1) continue;
      ++wrong;
      if (excess <= worst_excess) continue;
      worst_excess = excess;
      worst = absl::StrCat(ElementName(name, got.shape(), i), " is ", FormatElement(got, i),
                           ", but ", FormatElement(wanted, i), " was expected");
    }
  }
  if (wrong == 0) return absl::OkStatus();
  return InvalidArgument(worst, " (the worst of ", wrong, " beyond rtol ", tolerance.relative,
                         ", atol ", tolerance.absolute, " and ptol ", tolerance.of_peak, ")");
}

}  // namespace argand
