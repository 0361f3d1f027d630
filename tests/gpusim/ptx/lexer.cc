#include "tests/gpusim/ptx/lexer.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

namespace argand::gpusim {
namespace {

bool IsWordCharacter(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '%' || c == '.';
}

size_t WordLength(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    if (IsWordCharacter(text[length])) {
      ++length;
    } else if (text.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

// The length up to and including `end`, which is looked for after the first character.
size_t LengthThrough(std::string_view text, std::string_view end) {
  const size_t found = text.find(end, 1);
  return found == std::string_view::npos ? text.size() : found + end.size();
}

}  // namespace

void Lexer::Consume(size_t count) {
  line_ += std::ranges::count(rest_.substr(0, count), '\n');
  rest_.remove_prefix(count);
}

void Lexer::SkipBlanks() {
  while (!rest_.empty()) {
    if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
      Consume(1);
    } else if (rest_.starts_with("//")) {
      Consume(LengthThrough(rest_, "\n"));
    } else if (rest_.starts_with("/*")) {
      Consume(LengthThrough(rest_, "*/"));
    } else {
      break;
    }
  }
}

void Lexer::Scan() {
  SkipBlanks();
  const size_t length = rest_.starts_with('"') ? LengthThrough(rest_, "\"") : WordLength(rest_);
  token_ = rest_.substr(0, std::max<size_t>(length, 1));
  Consume(token_.size());
}

std::string Lexer::Next() {
  if (token_.empty()) RejectPtx("the text ends too early");
  std::string token = std::exchange(token_, {});
  taken_line_ = line_;
  Scan();
  return token;
}

bool Lexer::Accept(std::string_view token) {
  if (token_ != token) return false;
  Next();
  return true;
}

void Lexer::Expect(std::string_view token) {
  const std::string found = Next();
  if (found != token) RejectPtx("expected '", std::string(token), "' but found '", found, "'");
}

bool Lexer::AtNumber() const {
  return token_ == "-" || std::isdigit(static_cast<unsigned char>(token_[0])) != 0;
}

uint64_t Lexer::Number() {
  const bool negative = Accept("-");
  const std::string token = Next();
  const bool is_float = !negative && (token.starts_with("0f") || token.starts_with("0d") ||
                                      token.starts_with("0F") || token.starts_with("0D"));
  const char* digits = token.c_str() + (is_float ? 2 : 0);
  char* end = nullptr;
  const uint64_t value = std::strtoull(digits, &end, is_float ? 16 : 0);
  if (end == digits || (*end != '\0' && std::string_view(end) != "U")) {
    RejectPtx("expected an integer or a hexadecimal float but found '", token, "'");
  }
  return negative ? -value : value;
}

void Lexer::SkipLine() {
  const int line = taken_line_;
  while (!token_.empty() && line_ == line) Next();
}

}  // namespace argand::gpusim
