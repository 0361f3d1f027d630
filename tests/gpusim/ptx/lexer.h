// Splits PTX into words, strings and punctuation. A word keeps its dots: "ld.global.f32", "%tid.x".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/gpusim/core/failure.h"

namespace argand::gpusim {

template <typename... Parts>
[[noreturn]] void RejectPtx(const Parts&... parts) {
  Refuse(CUDA_ERROR_INVALID_PTX, parts...);
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { Scan(); }

  // Empty at the end of the text.
  const std::string& Peek() const { return token_; }
  std::string Next();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  bool AtNumber() const;
  // The bits of an integer, or of a 0f or 0d float.
  uint64_t Number();
  // Skips what is left on the line of the last token taken.
  void SkipLine();
  // Of the last token taken.
  int line() const { return taken_line_; }

 private:
  void SkipBlanks();
  void Scan();
  void Consume(size_t count);

  std::string_view rest_;
  std::string token_;
  int line_ = 1;
  int taken_line_ = 1;
};

}  // namespace argand::gpusim
