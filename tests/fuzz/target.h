// What a fuzz target defines, and how it reports a broken promise.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace argand {

// Gives `input` to a parser, and says whether it was accepted.
bool Fuzz(std::string_view input);

inline void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

}  // namespace argand
