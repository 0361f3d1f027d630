// Element types and shapes, as the compiler, the runtime and users all name them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace argand {

// Artifacts store these numbers.
enum class DType : uint8_t { kBool, kU8, kI32, kI64, kF16, kBF16, kF32, kF64, kC64, kC128 };

inline constexpr std::array kAllDTypes = {DType::kBool, DType::kU8,   DType::kI32, DType::kI64,
                                          DType::kF16,  DType::kBF16, DType::kF32, DType::kF64,
                                          DType::kC64,  DType::kC128};

constexpr bool IsComplex(DType dtype) { return dtype >= DType::kC64; }
constexpr bool IsFloat(DType dtype) { return dtype >= DType::kF16 && dtype <= DType::kF64; }
constexpr bool IsInteger(DType dtype) { return dtype >= DType::kU8 && dtype <= DType::kI64; }
// Float or complex: the types that have gradients.
constexpr bool IsInexact(DType dtype) { return dtype >= DType::kF16; }

// The type of a complex number's parts. Any other type is returned as it is.
constexpr DType RealOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kC64 ? DType::kF32 : DType::kF64;
}

// The narrowest complex type that holds the float or complex type `dtype`.
constexpr DType ComplexOf(DType dtype) {
  return RealOf(dtype) == DType::kF64 ? DType::kC128 : DType::kC64;
}

// Bytes per element. A bool takes one, holding 0 or 1.
int64_t ByteSize(DType dtype);

// "f32", "c64" and so on.
std::string NameOf(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

using Shape = std::vector<int64_t>;

int64_t ElementCount(std::span<const int64_t> shape);

// The bytes of a tensor, or nothing if a size is negative or the product overflows.
std::optional<int64_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape);

// "f32[32,128]", the spelling of a type in every message.
std::string TypeName(DType dtype, std::span<const int64_t> shape);

}  // namespace argand
