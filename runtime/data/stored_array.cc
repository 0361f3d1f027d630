#include "runtime/data/stored_array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "support/limits.h"
#include "support/parse_file.h"

namespace argand {
namespace {

static_assert(std::endian::native == std::endian::little);

absl::Status Copy(std::string_view bytes, Array& array) {
  std::ranges::copy(std::as_bytes(std::span(bytes)), array.bytes().begin());
  return absl::OkStatus();
}

// NumPy takes any byte but 0 as true, and kernels count on 0 or 1.
absl::Status DecodeBools(std::string_view bytes, Array& array) {
  std::ranges::transform(bytes, array.values<bool>().begin(), [](char byte) { return byte != 0; });
  return absl::OkStatus();
}

template <typename From, typename To>
absl::Status DecodeIntegers(std::string_view bytes, Array& array) {
  for (To& element : array.values<To>()) {
    From value = 0;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
    if (!std::in_range<To>(value)) {
      return InvalidArgument(value, " does not fit ", NameOf(array.dtype()));
    }
    element = value;  // NOLINT(bugprone-signed-char-misuse): an i8 is a number.
  }
  return absl::OkStatus();
}

// An f16 without its low byte.
Float16 FromE5M2(uint8_t bits) { return std::bit_cast<Float16>(static_cast<uint16_t>(bits << 8)); }

// It has no infinity, and only the largest magnitude is a NaN.
Float16 FromE4M3(uint8_t bits) {
  const int exponent = bits >> 3 & 15, fraction = bits & 7;
  const double magnitude = (bits & 127) == 127 ? NAN
                                               : std::ldexp(exponent == 0 ? fraction : 8 + fraction,
                                                            std::max(exponent, 1) - 10);
  return Float16(bits >= 128 ? -magnitude : magnitude);
}

template <Float16 (*kWiden)(uint8_t)>
absl::Status DecodeFloat8(std::string_view bytes, Array& array) {
  std::ranges::transform(bytes, array.values<Float16>().begin(), kWiden);
  return absl::OkStatus();
}

constexpr std::array<StoredType, 17> kStoredTypes = {{
    {"BOOL", "b1", 1, DType::kBool, DecodeBools},
    {"U8", "u1", 1, DType::kU8, Copy},
    {"I32", "i4", 4, DType::kI32, Copy},
    {"I64", "i8", 8, DType::kI64, Copy},
    {"F16", "f2", 2, DType::kF16, Copy},
    {"BF16", "", 2, DType::kBF16, Copy},
    {"F32", "f4", 4, DType::kF32, Copy},
    {"F64", "f8", 8, DType::kF64, Copy},
    {"C64", "c8", 8, DType::kC64, Copy},
    {"c128", "c16", 16, DType::kC128, Copy},
    {"I8", "i1", 1, DType::kI32, DecodeIntegers<int8_t, int32_t>},
    {"I16", "i2", 2, DType::kI32, DecodeIntegers<int16_t, int32_t>},
    {"U16", "u2", 2, DType::kI32, DecodeIntegers<uint16_t, int32_t>},
    {"U32", "u4", 4, DType::kI64, DecodeIntegers<uint32_t, int64_t>},
    {"U64", "u8", 8, DType::kI64, DecodeIntegers<uint64_t, int64_t>},
    {"F8_E4M3", "", 1, DType::kF16, DecodeFloat8<FromE4M3>},
    {"F8_E5M2", "", 1, DType::kF16, DecodeFloat8<FromE5M2>},
}};

absl::Status CheckByteCount(const StoredType& type, const Shape& shape, std::string_view bytes) {
  ARGAND_RETURN_IF_ERROR(CheckTensorLimits(type.dtype, shape));
  const int64_t needed = ElementCount(shape) * type.bytes;
  if (needed == std::ssize(bytes)) return absl::OkStatus();
  return Damaged("the data is ", needed > bytes.size() ? "truncated" : "too long",
                 ": its shape takes ", needed, " bytes, but the file has ", bytes.size());
}

}  // namespace

std::span<const StoredType> StoredTypes() { return kStoredTypes; }

absl::StatusOr<Array> ArrayFromBytes(const StoredType& type, Shape shape, std::string_view bytes) {
  ARGAND_RETURN_IF_ERROR(CheckByteCount(type, shape, bytes));
  Array array(type.dtype, std::move(shape));
  ARGAND_RETURN_IF_ERROR(type.decode(bytes, array));
  return array;
}

absl::StatusOr<const StoredType*> FindStoredType(std::string_view safetensors_name) {
  const auto found =
      std::ranges::find(StoredTypes(), safetensors_name, &StoredType::safetensors_name);
  if (found != StoredTypes().end()) return &*found;
  return InvalidArgument("Argand has no dtype ", std::string(safetensors_name));
}

RawTensor RawTensor::Of(const Array& array) {
  return {std::string(StoredTypeOf(array.dtype()).safetensors_name),
          array.shape(),
          {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()}};
}

void RawTensor::Own(std::string contents) {
  owner = std::make_shared<const std::string>(std::move(contents));
  bytes = *owner;
}

absl::Status RawTensor::CheckSize() const {
  const absl::StatusOr<const StoredType*> known = FindStoredType(type);
  return known.ok() ? CheckByteCount(**known, shape, bytes) : absl::OkStatus();
}

absl::StatusOr<Array> RawTensor::Decode() const {
  ARGAND_ASSIGN_OR_RETURN(const StoredType* const known, FindStoredType(type));
  return ArrayFromBytes(*known, shape, bytes);
}

uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
  return value;
}

}  // namespace argand
