// The safetensors format, for state, data and outputs.
//
// It has no complex128: such a tensor is stored as F64 with a last axis of 2, and the metadata
// maps "argand.dtype.NAME" to "c128". Integers of a type that Argand lacks become i32 or i64, and
// 8-bit floats become f16. Metadata that maps a name to a tensor's name is a tie, which is how
// `safetensors.torch.save_model` records the duplicates that it drops.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "runtime/data/stored_array.h"
#include "support/array.h"

namespace argand {

absl::StatusOr<NamedArrays> ParseSafetensors(std::string_view bytes);
absl::StatusOr<std::string> SerialiseSafetensors(const NamedArrays& arrays);

// Checks the header and that the tensors tile the data, but nothing of a tensor that is not used.
absl::StatusOr<TensorIndex> IndexSafetensors(std::string_view bytes);

// Whether the format can store a tensor under this name.
absl::Status CheckSafetensorsName(const std::string& name);

// Errors name the file. Writing is atomic.
absl::StatusOr<NamedArrays> ReadSafetensors(const std::string& path);
absl::Status WriteSafetensors(const std::string& path, const NamedArrays& arrays);
absl::Status WriteRawSafetensors(const std::string& path, const RawTensors& tensors,
                                 const Ties& ties = {});

}  // namespace argand
