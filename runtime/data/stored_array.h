// What the readers of tensor files share: the types of elements that files have, and decoding.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace argand {

struct StoredType {
  // Empty where the format lacks the type.
  std::string_view safetensors_name;
  std::string_view npy_code;
  int64_t bytes;
  // The narrowest that holds the values.
  DType dtype;
  // Fills `array` from little-endian elements.
  absl::Status (*decode)(std::string_view bytes, Array& array);
};

// Argand's own dtypes come first, in their order.
std::span<const StoredType> StoredTypes();

inline const StoredType& StoredTypeOf(DType dtype) {
  return StoredTypes()[static_cast<size_t>(dtype)];
}

// Checks the shape against the bytes before allocating, so a damaged header cannot ask for much.
absl::StatusOr<Array> ArrayFromBytes(const StoredType& type, Shape shape, std::string_view bytes);

// Of at most 8 bytes.
uint64_t LittleEndian(std::string_view bytes);

}  // namespace argand
