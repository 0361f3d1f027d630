// The safetensors format, for state, data and outputs.
//
// It has no complex128: such a tensor is stored as F64 with a last axis of 2, and the metadata
// maps "argand.dtype.NAME" to "c128". Integers of a type that Argand lacks become i32 or i64, and
// 8-bit floats become f16.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace argand {

absl::StatusOr<NamedArrays> ParseSafetensors(std::string_view bytes);
absl::StatusOr<std::string> SerialiseSafetensors(const NamedArrays& arrays);

// Errors name the file. Writing is atomic.
absl::StatusOr<NamedArrays> ReadSafetensors(const std::string& path);
absl::Status WriteSafetensors(const std::string& path, const NamedArrays& arrays);

}  // namespace argand
