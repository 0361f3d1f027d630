#include "runtime/memory_needs.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "runtime/artifact/signature.h"

namespace argand {
namespace {

// Tensors of one type and purpose, such as an activation in each layer.
struct Kind {
  int64_t bytes;
  std::string type, purpose;

  auto operator<=>(const Kind&) const = default;
};

Kind KindOf(schema::DType stored, const Shape& shape, std::string purpose) {
  const auto dtype = static_cast<DType>(stored);
  return {ElementCount(shape) * ByteSize(dtype), TypeName(dtype, shape), std::move(purpose)};
}

using Counts = std::map<Kind, int64_t, std::greater<>>;

// Some of each, so that neither crowds out the other.
std::string ListLargest(Counts named, Counts temporaries) {
  constexpr size_t kListedOfEach = 4;
  for (Counts* counts : {&named, &temporaries}) {
    while (counts->size() > kListedOfEach) counts->erase(std::prev(counts->end()));
  }
  named.merge(temporaries);
  std::string text;
  for (const auto& [kind, count] : named) {
    absl::StrAppendFormat(&text, "\n  %10s  %s, %s", FormatBytes(kind.bytes), kind.type,
                          kind.purpose);
    if (count > 1) absl::StrAppend(&text, ", and ", count - 1, " more like it");
  }
  return text.empty() ? "" : ". The largest tensors are" + text;
}

}  // namespace

std::string FormatBytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 ? 0 : 1, bytes, kUnits[unit]);
}

std::string DescribeMemory(const schema::ProgramT& program, const schema::EntryT& entry) {
  Counts named, temporaries;
  double state = 0, data = 0;
  for (const auto& buffer : entry.buffers) {
    const auto role = static_cast<BufferRole>(buffer->role);
    const Kind kind =
        KindOf(buffer->dtype, buffer->shape, absl::StrCat(NameOf(role), " '", buffer->name, "'"));
    (role == BufferRole::kState ? state : data) += kind.bytes;
    ++named[kind];
  }
  for (const auto& tensor : entry.tensors) {
    if (!tensor->place || tensor->place->space() != schema::Space::Arena) continue;
    const schema::TypeT& type = *program.types[tensor->type];
    const std::string& line = program.texts[tensor->line];
    ++temporaries[KindOf(type.dtype, type.shape, line.empty() ? "a temporary" : "made at " + line)];
  }
  const double constants = program.constants.size();
  return absl::StrFormat(
      "%s: %s of arena, %s of state, %s of inputs and outputs, %s of constants%s",
      FormatBytes(entry.arena_bytes + state + data + constants), FormatBytes(entry.arena_bytes),
      FormatBytes(state), FormatBytes(data), FormatBytes(constants),
      ListLargest(std::move(named), std::move(temporaries)));
}

}  // namespace argand
