#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace argand {

// A temporary file for a program that wants a path. It is in no folder, so it needs no room on a
// disk and is never left behind.
class MemoryFile {
 public:
  static absl::StatusOr<MemoryFile> Create(std::string_view contents = {});

  MemoryFile(MemoryFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~MemoryFile();

  // It serves in child processes too.
  std::string path() const;

 private:
  explicit MemoryFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace argand
