#include "tools/ir_text.h"

#include <algorithm>

#include "support/limits.h"
#include "support/parse_file.h"

namespace argand {
namespace {

constexpr std::string_view kByteOrderMark = "\357\273\277";
constexpr std::string_view kBytecodeMagic = "ML\357R";

absl::Status CheckIsIr(std::string_view start) {
  if (start.starts_with(kBytecodeMagic) || start.find('\0') == std::string_view::npos) {
    return absl::OkStatus();
  }
  return WrongKindOfFile("MLIR in UTF-8", start);
}

// Of the shape that `text` begins with, as in "2x3xf32".
int64_t CountAxes(std::string_view text) {
  return std::ranges::count(text.substr(0, text.find_first_not_of("0123456789?x")), 'x');
}

// The parser recurses at each bracket and at each sign of an affine expression, and its time grows
// with the square of a shape's length.
absl::Status CheckLimits(const std::string& name, std::string_view text) {
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto refuse = [&](const auto&... parts) {
      return InvalidArgument(name, ":", 1 + std::ranges::count(text.substr(0, i), '\n'), ": ",
                             parts...);
    };
    const std::string_view rest = text.substr(i);
    if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (rest.starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (rest.starts_with("->")) {
      ++i;
    } else if (text[i] == '-') {
      const std::string_view signs = rest.substr(0, rest.find_first_not_of("- \t\r\n"));
      if (std::ranges::count(signs, '-') > kMaxNesting) {
        return refuse("minus signs nest too deeply: the limit is ", kMaxNesting, " levels");
      }
    } else if (std::string_view("([{<").find(text[i]) != std::string_view::npos) {
      if (++depth > kMaxNesting) {
        return refuse("brackets nest too deeply: the limit is ", kMaxNesting, " levels");
      }
      if (const int64_t axes = CountAxes(rest.substr(1)); axes > kMaxRank) {
        return refuse("a tensor has ", axes, " axes, but the limit is ", kMaxRank);
      }
    } else if (std::string_view(")]}>").find(text[i]) != std::string_view::npos) {
      depth = std::max<int64_t>(depth - 1, 0);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> CheckedIrText(const std::string& name, std::string text) {
  ARGAND_RETURN_IF_ERROR(WithContext(CheckIsIr(text), name));
  if (text.starts_with(kBytecodeMagic)) return text;
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  ARGAND_RETURN_IF_ERROR(CheckLimits(name, text));
  return text;
}

absl::StatusOr<std::string> ReadIrText(const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(std::string text, ReadFileIf(path, CheckIsIr));
  return CheckedIrText(path, std::move(text));
}

}  // namespace argand
