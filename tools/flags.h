// Command lines of the form `--flag value` or `--flag=value`, for tools that do not link LLVM.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace argand {

struct Flag {
  // With its dashes.
  std::string name;
  // What the help calls the value. Empty for a switch, whose target is a bool.
  std::string placeholder;
  // Left as it is unless the flag is given. Numbers must be finite and not negative.
  std::variant<bool*, int64_t*, double*, std::string*> target;
  // Lines of at most 72 columns.
  std::string help;
};

// Sets the flags' targets from all but the first of `arguments`, and returns the other arguments.
absl::StatusOr<std::vector<std::string>> ParseFlags(std::span<const Flag> flags,
                                                    std::span<char* const> arguments);

std::string DescribeFlags(std::span<const Flag> flags);

}  // namespace argand
