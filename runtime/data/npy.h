// NumPy's .npy format: versions 1 to 3, either order of axes and either order of bytes.
//
// Integers of a type that Argand lacks become i32 or i64.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "runtime/data/stored_array.h"
#include "support/array.h"

namespace argand {

absl::StatusOr<Array> ParseNpy(std::string_view bytes);

// It borrows from `bytes`, unless they have to be put in another order.
absl::StatusOr<RawTensor> ParseRawNpy(std::string_view bytes);
// The same, and it keeps them.
absl::StatusOr<RawTensor> AdoptRawNpy(std::string bytes);

// "x" for "x.npy", and nothing for a file that is no array.
std::optional<std::string> NpyTensorName(std::string_view path);

// Errors name the file.
absl::StatusOr<Array> ReadNpy(const std::string& path);

}  // namespace argand
