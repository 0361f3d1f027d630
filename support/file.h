// Whole-file reads and atomic writes. Errors name the file.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace argand {

absl::StatusOr<std::string> ReadFile(const std::string& path);

// After a failure, a full disk or a kill, `path` holds either all its old contents or all the new.
// A device or a pipe, which cannot be replaced, is written to directly.
absl::Status WriteFileAtomically(const std::string& path, std::string_view contents);

}  // namespace argand
