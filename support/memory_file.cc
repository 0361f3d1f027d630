#include "support/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "support/file.h"
#include "support/status.h"

namespace argand {

absl::StatusOr<MemoryFile> MemoryFile::Create(std::string_view contents) {
  MemoryFile file(memfd_create("argand", MFD_CLOEXEC));
  if (file.descriptor_ < 0) return absl::ErrnoToStatus(errno, "cannot create a file in memory");
  ARGAND_RETURN_IF_ERROR(
      WithContext(WriteFileAtomically(file.path(), contents), "a temporary file in memory"));
  return file;
}

MemoryFile::~MemoryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string MemoryFile::path() const {
  // Not getpid(), which is another number where /proc belongs to an outer namespace.
  std::error_code error;
  return absl::StrCat(std::filesystem::canonical("/proc/self/fd", error).string(), "/",
                      descriptor_);
}

}  // namespace argand
