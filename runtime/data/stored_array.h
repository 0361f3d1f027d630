// What the readers of tensor files share: the types of elements that files have, and decoding.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace argand {

struct StoredType {
  // "c128" is Argand's own mark.
  std::string_view safetensors_name;
  // Empty where NumPy lacks the type.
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

absl::StatusOr<const StoredType*> FindStoredType(std::string_view safetensors_name);

// A tensor that is not decoded: little-endian, row-major and perhaps of a type that Argand lacks.
struct RawTensor {
  // Borrows the array's bytes.
  static RawTensor Of(const Array& array);

  // Makes these the tensor's bytes, and keeps them.
  void Own(std::string contents);

  // Whether the bytes fit the shape, where the type is known.
  absl::Status CheckSize() const;
  absl::StatusOr<Array> Decode() const;

  // As StoredType::safetensors_name.
  std::string type;
  Shape shape;
  std::string_view bytes;
  // Null if the bytes are borrowed.
  std::shared_ptr<const std::string> owner;
};

using RawTensors = std::map<std::string, RawTensor>;

// Maps a name under which nothing is stored to the name of the tensor that it shares.
using Ties = std::map<std::string, std::string>;

// What a file holds. It borrows the file's bytes, and looks at a tensor only when asked to.
struct TensorIndex {
  std::map<std::string, std::function<absl::StatusOr<RawTensor>()>> tensors;
  Ties ties;
};

// Of at most 8 bytes.
uint64_t LittleEndian(std::string_view bytes);

}  // namespace argand
