// What the tools check in a file of IR before MLIR's parser sees it.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace argand {

// The text without its byte order mark, if it has one. Refuses what is neither text nor MLIR's
// bytecode, and brackets and shapes beyond the limits. Errors begin with `name`.
absl::StatusOr<std::string> CheckedIrText(const std::string& name, std::string text);

// The same for a file.
absl::StatusOr<std::string> ReadIrText(const std::string& path);

}  // namespace argand
