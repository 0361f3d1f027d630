#include "support/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/cleanup/cleanup.h"

#include "support/status.h"

namespace argand {
namespace {

absl::Status Failure(const char* verb, const std::string& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path));
}

bool WriteAll(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return Failure("read", path);
  const absl::Cleanup closer = [file] { close(file); };

  std::string contents;
  if (struct stat info{}; fstat(file, &info) == 0) contents.reserve(info.st_size);
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file, block.data(), block.size())) {
    if (count < 0 && errno != EINTR) return Failure("read", path);
    if (count > 0) contents.append(block.data(), count);
  }
  return contents;
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file < 0) return Failure("write", path);
    const absl::Cleanup closer = [file] { close(file); };
    return WriteAll(file, contents) ? absl::OkStatus() : Failure("write", path);
  }

  // A symbolic link stays a link: the file that it names is the one replaced.
  std::error_code error;
  const std::string target = exists ? std::filesystem::canonical(path, error).string() : path;
  // std::random_device would tie the GPU bundle's argand-run to glibc 2.36.
  uint32_t suffix = 0;
  if (getentropy(&suffix, sizeof(suffix)) != 0) return Failure("write", path);
  const std::string draft = absl::StrCat(target, ".", absl::Hex(suffix), ".tmp");
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return Failure("write", path);
  const absl::Cleanup closer = [&] {
    close(file);
    unlink(draft.c_str());
  };
  if (exists) fchmod(file, old.st_mode & ALLPERMS);
  if (!WriteAll(file, contents) || fsync(file) != 0 || rename(draft.c_str(), target.c_str()) != 0) {
    return Failure("write", path);
  }
  return absl::OkStatus();
}

}  // namespace argand
