#include "tools/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include "support/status.h"

namespace argand {
namespace {

absl::Status Assign(const Flag& flag, const std::string& text) {
  if (text.empty()) return InvalidArgument(flag.name, " needs a value");
  if (const auto* count = std::get_if<int64_t*>(&flag.target)) {
    if (absl::SimpleAtoi(text, *count) && **count >= 0) return absl::OkStatus();
    return InvalidArgument(flag.name, " needs a whole number from 0 up, but got '", text, "'");
  }
  if (const auto* number = std::get_if<double*>(&flag.target)) {
    if (absl::SimpleAtod(text, *number) && std::isfinite(**number) && **number >= 0) {
      return absl::OkStatus();
    }
    return InvalidArgument(flag.name, " needs a number from 0 up, but got '", text, "'");
  }
  *std::get<std::string*>(flag.target) = text;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseFlags(std::span<const Flag> flags,
                                                    std::span<char* const> arguments) {
  std::vector<std::string> others;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string argument = std::string_view(arguments[i]) == "-h" ? "--help" : arguments[i];
    if (!argument.starts_with('-')) {
      others.push_back(argument);
      continue;
    }
    const size_t equals = argument.find('=');
    const std::string name = argument.substr(0, equals);
    const auto flag = std::ranges::find(flags, name, &Flag::name);
    if (flag == flags.end()) return InvalidArgument("there is no flag ", name);

    if (const auto* enabled = std::get_if<bool*>(&flag->target)) {
      if (equals != std::string::npos) return InvalidArgument(name, " takes no value");
      **enabled = true;
    } else if (equals != std::string::npos) {
      ARGAND_RETURN_IF_ERROR(Assign(*flag, argument.substr(equals + 1)));
    } else {
      const bool follows =
          i + 1 < arguments.size() && !std::string_view(arguments[i + 1]).starts_with("--");
      ARGAND_RETURN_IF_ERROR(Assign(*flag, follows ? arguments[++i] : ""));
    }
  }
  return others;
}

std::string DescribeFlags(std::span<const Flag> flags) {
  std::string text;
  for (const Flag& flag : flags) {
    std::string heading = flag.name + " " + flag.placeholder;
    for (absl::string_view line : absl::StrSplit(flag.help, '\n')) {
      absl::StrAppendFormat(&text, "  %-18s %s\n", std::exchange(heading, ""), line);
    }
  }
  return text;
}

}  // namespace argand
