// The lines of the user's files that a program's ops came from.
#pragma once

#include <memory>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "mlir/IR/Location.h"

namespace argand::report {

class SourceLines {
 public:
  // The line's position in ToJson, or null where the location has no file.
  llvm::json::Value Add(mlir::Location location);

  // Each has its text, unless that cannot be read.
  const llvm::json::Array& ToJson() const { return lines_; }

 private:
  struct File {
    std::unique_ptr<llvm::MemoryBuffer> contents;
    llvm::SmallVector<llvm::StringRef, 0> lines;
  };

  const File& Open(llvm::StringRef path);

  llvm::StringMap<File> files_;
  llvm::DenseMap<std::pair<llvm::StringRef, unsigned>, size_t> positions_;
  llvm::json::Array lines_;
};

}  // namespace argand::report
