// What the readers of tensor files share.
#pragma once

#include <algorithm>
#include <string_view>

#include "support/array.h"
#include "support/status.h"

namespace argand {

// Checks the type against the bytes before allocating, so a damaged header cannot ask for much.
inline absl::StatusOr<Array> ArrayFromBytes(DType dtype, Shape shape, std::string_view bytes) {
  const std::optional<int64_t> size = CheckedByteSize(dtype, shape);
  if (!size) return InvalidArgument(TypeName(dtype, shape), " is not a possible type");
  if (*size != std::ssize(bytes)) {
    return absl::DataLossError(absl::StrCat(TypeName(dtype, shape), " takes ", *size,
                                            " bytes, but the file has ", bytes.size(), " for it"));
  }
  Array array(dtype, std::move(shape));
  std::ranges::copy(std::as_bytes(std::span(bytes)), array.bytes().begin());
  if (dtype == DType::kBool) {
    // NumPy takes any other byte as true, but kernels count on 0 or 1.
    for (std::byte& value : array.bytes()) value = std::min(value, std::byte{1});
  }
  return array;
}

inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    value |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return value;
}

}  // namespace argand
