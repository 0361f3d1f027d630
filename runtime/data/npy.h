// NumPy's .npy format: versions 1 to 3, either order of axes and either order of bytes.
//
// Integers of a type that Argand lacks become i32 or i64.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace argand {

absl::StatusOr<Array> ParseNpy(std::string_view bytes);

// Errors name the file.
absl::StatusOr<Array> ReadNpy(const std::string& path);

}  // namespace argand
