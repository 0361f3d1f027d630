// The input is a command line, with a space after each argument.
#include "tools/flags.h"

#include <cmath>

#include "absl/strings/str_split.h"

#include "tests/fuzz/target.h"

namespace argand {

bool Fuzz(std::string_view input) {
  std::vector<std::string> words = absl::StrSplit(std::string(input), absl::ByAnyChar(" \n"));
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());

  std::string output;
  int64_t steps = 0;
  double tolerance = 0;
  bool help = false;
  const std::vector<Flag> flags = {{"-o", "FILE", &output, ""},
                                   {"--steps", "N", &steps, ""},
                                   {"--rtol", "X", &tolerance, ""},
                                   {"--help", "", &help, ""}};
  if (!ParseFlags(flags, arguments).ok()) return false;
  Require(steps >= 0 && tolerance >= 0 && std::isfinite(tolerance), "numbers are from 0 up");
  return true;
}

}  // namespace argand
