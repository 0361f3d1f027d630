// Failures unwind as exceptions to the exported function, which turns them into its result code.
#pragma once

#include <cuda.h>

#include <exception>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace argand::gpusim {

struct Failure : std::exception {
  Failure(int code, std::string message, bool is_violation)
      : code(code), message(std::move(message)), is_violation(is_violation) {}
  const char* what() const noexcept override { return message.c_str(); }

  int code;  // A CUresult, or the status type of the library that threw.
  std::string message;
  bool is_violation;
};

// The caller broke a rule.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Violate(int code, const Parts&... parts) {
  throw Failure(code, absl::StrCat(parts...), /*is_violation=*/true);
}

// An error that a correct caller may meet and handle, such as running out of memory.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Refuse(int code, const Parts&... parts) {
  throw Failure(code, absl::StrCat(parts...), /*is_violation=*/false);
}

// Runs `body`, putting "describe(): " before the message of its failure.
template <typename Describe, typename Body>
auto Within(Describe describe, Body body) {
  try {
    return body();
  } catch (Failure& failure) {
    failure.message = absl::StrCat(describe(), ": ", failure.message);
    throw;
  }
}

}  // namespace argand::gpusim
