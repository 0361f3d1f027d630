// Whole-file reads and atomic writes. Errors name the file.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace argand {

absl::StatusOr<std::string> ReadFile(const std::string& path);

// After a failure, a full disk or a kill, `path` holds either all its old contents or all the new.
// A device or a pipe, which cannot be replaced, is written to directly.
absl::Status WriteFileAtomically(const std::string& path, std::string_view contents);
absl::Status WriteFileAtomically(const std::string& path, std::span<const std::string_view> pieces);

// Fails if writing so many bytes to `path` would fail now, and changes nothing. It comes before
// long work, whose result would otherwise be lost.
absl::Status CheckWritable(const std::string& path, int64_t bytes = 0);

// Whether writing to one path would spoil the other's contents. The file need not exist yet.
bool AreOneFile(const std::string& first, const std::string& second);

}  // namespace argand
