// Assertions about absl::Status and absl::StatusOr.
#pragma once

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "support/status.h"

namespace argand {

inline absl::Status StatusOf(absl::Status status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a failure whose message contains `text`.
MATCHER_P(FailsWith, text, "fails with a message that contains " + testing::PrintToString(text)) {
  const absl::Status& status = StatusOf(arg);
  *result_listener << "the status is " << status;
  return !status.ok() && std::string(status.message()).find(text) != std::string::npos;
}

}  // namespace argand

#define ASSERT_OK(expression) ASSERT_EQ(::argand::StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::argand::StatusOf(expression), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ASSERT_OK_AND_ASSIGN_AS(ARGAND_CONCAT(result_, __LINE__), target, expression)
#define ASSERT_OK_AND_ASSIGN_AS(result, target, expression) \
  auto result = (expression);                               \
  ASSERT_OK(result);                                        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
