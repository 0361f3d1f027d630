#pragma once

#include <string>

#include "llvm/Support/JSON.h"

namespace argand::report {

// Users' names are any bytes, and JSON holds only Unicode: what is not UTF-8 becomes U+FFFD.
inline std::string Text(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

}  // namespace argand::report
