// Early returns for absl::Status.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define ARGAND_RETURN_IF_ERROR(expression)                    \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ARGAND_ASSIGN_OR_RETURN(target, expression) \
  ARGAND_ASSIGN_OR_RETURN_AS(ARGAND_CONCAT(result_, __LINE__), target, expression)
#define ARGAND_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ARGAND_CONCAT(a, b) ARGAND_CONCAT_EXPANDED(a, b)
#define ARGAND_CONCAT_EXPANDED(a, b) a##b

namespace argand {

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// `status` with "context: " before its message, such as the name of the file that it is about.
inline absl::Status WithContext(const absl::Status& status, const std::string& context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace argand
