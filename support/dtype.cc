#include "support/dtype.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace argand {
namespace {

struct Description {
  std::string_view name;
  int64_t bytes;
};

constexpr std::array<Description, kAllDTypes.size()> kDescriptions = {{
    {"bool", 1},
    {"u8", 1},
    {"i32", 4},
    {"i64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
    {"c64", 8},
    {"c128", 16},
}};

const Description& Describe(DType dtype) { return kDescriptions[static_cast<int>(dtype)]; }

}  // namespace

int64_t ByteSize(DType dtype) { return Describe(dtype).bytes; }

std::string NameOf(DType dtype) { return std::string(Describe(dtype).name); }

std::optional<DType> ParseDType(std::string_view name) {
  for (DType dtype : kAllDTypes) {
    if (Describe(dtype).name == name) return dtype;
  }
  return std::nullopt;
}

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::optional<int64_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape) {
  // Zero sizes are left out of the product, so that an empty tensor's strides fit too.
  int64_t bytes = ByteSize(dtype);
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      return std::nullopt;
    }
  }
  return ElementCount(shape) * ByteSize(dtype);
}

std::string TypeName(DType dtype, std::span<const int64_t> shape) {
  return absl::StrCat(NameOf(dtype), "[", absl::StrJoin(shape, ","), "]");
}

}  // namespace argand
