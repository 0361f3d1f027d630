// What the readers of every file format share.
#pragma once

#include <functional>
#include <new>
#include <string>
#include <string_view>

#include "support/status.h"

namespace argand {

inline constexpr std::string_view kNpyMagic = "\223NUMPY";
inline constexpr std::string_view kZipMagic = "PK\3\4";

// For a file of the right kind that is truncated or corrupt.
template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// "this is not `wanted`", and what `bytes` are, if they are something that is often given instead.
absl::Status WrongKindOfFile(const char* wanted, std::string_view bytes);

// Reads the rest of a long file only if `check` accepts its first block. Errors name the file.
absl::StatusOr<std::string> ReadFileIf(const std::string& path,
                                       const std::function<absl::Status(std::string_view)>& check);

// The bytes for `parse`, which must find any part of a good file Damaged. So if it refuses the
// first block for another reason, the file is of the wrong kind, and however large is not read.
template <typename Parse>
absl::StatusOr<std::string> ReadFileFor(const std::string& path, const Parse& parse) {
  return ReadFileIf(path, [&](std::string_view start) {
    const absl::Status status = parse(start).status();
    return absl::IsDataLoss(status) ? absl::OkStatus() : status;
  });
}

// Reads as ReadFileFor does, and parses. Errors name the file.
template <typename Parse>
auto ParseFile(const std::string& path, Parse parse) -> decltype(parse(std::string_view())) {
  ARGAND_ASSIGN_OR_RETURN(const std::string bytes, ReadFileFor(path, parse));
  try {
    auto parsed = parse(bytes);
    ARGAND_RETURN_IF_ERROR(WithContext(parsed.status(), path));
    return parsed;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(path + ": the contents do not fit in memory");
  }
}

}  // namespace argand
