#include "support/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"

#include "support/interrupts.h"
#include "support/parse_file.h"

namespace argand {
namespace {

namespace fs = std::filesystem;

// Functions that return an int give 0, or an errno.

int WriteAll(int file, std::string_view contents) {
  // Writing beyond the limit would end the process with SIGXFSZ.
  struct stat info{};
  if (rlimit limit{}; fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
                      getrlimit(RLIMIT_FSIZE, &limit) == 0 && contents.size() > limit.rlim_cur) {
    return EFBIG;
  }
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) contents.remove_prefix(written);
  }
  return 0;
}

// The descriptor of this process that `path` names, if any.
std::optional<int> OwnDescriptor(const fs::path& path) {
  std::error_code error;
  int descriptor = 0;
  if (fs::equivalent(path.parent_path(), "/proc/self/fd", error) &&
      absl::SimpleAtoi(path.filename().string(), &descriptor)) {
    return descriptor;
  }
  return std::nullopt;
}

// Where a chain of symbolic links ends, whether or not there is a file.
fs::path FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  for (int links = 0; links < kMostLinks && !OwnDescriptor(path); ++links) {
    std::error_code error;
    const fs::path next = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

int WriteInPlace(const fs::path& target, std::string_view contents) {
  const int file = open(target.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const absl::Cleanup closer = [file] { close(file); };
  return WriteAll(file, contents);
}

// Fills a draft beside `target`, and renames it. `mode` is that of the file to replace.
int Replace(const fs::path& target, std::optional<mode_t> mode, std::string_view contents) {
  // std::random_device would tie the GPU bundle's argand-run to glibc 2.36.
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return errno;
  const fs::path draft = target.parent_path() / absl::StrCat(".argand-", absl::Hex(random));

  // The draft gets its name last, so a kill leaves nothing. Where the file system has no files
  // without names, an interrupt waits for all the writing instead.
  std::optional<InterruptsHeld> held;
  int file = access("/proc/self/fd", F_OK) == 0
                 ? open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                 : -1;
  const bool nameless = file >= 0;
  if (!nameless) {
    held.emplace();
    file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) return errno;
  }
  const absl::Cleanup closer = [&] {
    close(file);
    unlink(draft.c_str());
  };
  if (mode) fchmod(file, *mode);
  if (const int error = WriteAll(file, contents)) return error;
  if (fsync(file) != 0) return errno;
  if (nameless) {
    held.emplace();
    const std::string source = absl::StrCat("/proc/self/fd/", file);
    if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return errno;
    }
  }
  return rename(draft.c_str(), target.c_str()) == 0 ? 0 : errno;
}

int Write(const std::string& path, std::string_view contents) {
  if (path.empty()) return ENOENT;
  const fs::path target = FollowLinks(fs::path(".") / path);
  // Opening /dev/stdout anew would lose its position, and replacing it would undo a shell's `>>`.
  if (const std::optional<int> file = OwnDescriptor(target)) return WriteAll(*file, contents);
  struct stat old{};
  if (stat(path.c_str(), &old) != 0) {
    return errno == ENOENT ? Replace(target, std::nullopt, contents) : errno;
  }
  return S_ISREG(old.st_mode) ? Replace(target, old.st_mode & ALLPERMS, contents)
                              : WriteInPlace(path, contents);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  return ReadFileIf(path, [](std::string_view) { return absl::OkStatus(); });
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents) {
  const int error = Write(path, contents);
  return error == 0 ? absl::OkStatus() : absl::ErrnoToStatus(error, "cannot write " + path);
}

}  // namespace argand
