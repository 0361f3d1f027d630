#include "support/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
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

using Pieces = std::span<const std::string_view>;

// Writing beyond the limit would end the process with SIGXFSZ.
bool ExceedsSizeLimit(size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

int WriteAll(int file, Pieces contents) {
  size_t bytes = 0;
  for (const std::string_view piece : contents) bytes += piece.size();
  struct stat info{};
  if (fstat(file, &info) == 0 && S_ISREG(info.st_mode) && ExceedsSizeLimit(bytes)) return EFBIG;
  for (std::string_view piece : contents) {
    while (!piece.empty()) {
      const ssize_t written = write(file, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) return errno;
      if (written > 0) piece.remove_prefix(written);
    }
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

int WriteInPlace(const fs::path& target, Pieces contents) {
  const int file = open(target.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const absl::Cleanup closer = [file] { close(file); };
  return WriteAll(file, contents);
}

// Fills a draft beside `target`, and renames it. `mode` is that of the file to replace.
int Replace(const fs::path& target, std::optional<mode_t> mode, Pieces contents) {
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

int Write(const std::string& path, Pieces contents) {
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

// What would keep a draft from being made beside `target`, or from taking so many bytes.
int ProbeFolder(const fs::path& target, size_t bytes) {
  // Only trying tells: root passes access() in /proc, and a server has rules of its own.
  std::string draft = target.parent_path() / ".argand-XXXXXX";
  const InterruptsHeld held;
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return errno;
  const absl::Cleanup closer = [&] {
    close(file);
    unlink(draft.c_str());
  };
  if (ExceedsSizeLimit(bytes)) return EFBIG;
  // Some file systems give no sizes at all.
  struct statvfs disk{};
  const bool has_sizes = fstatvfs(file, &disk) == 0 && disk.f_blocks > 0;
  return has_sizes && bytes > disk.f_bfree * disk.f_frsize ? ENOSPC : 0;
}

// What would keep a draft from taking the place of the file `target`.
int ProbeRename(const fs::path& target) {
  struct statx old{};
  struct stat folder{};
  if (statx(AT_FDCWD, target.c_str(), 0, STATX_UID, &old) != 0 ||
      stat(target.parent_path().c_str(), &folder) != 0) {
    return 0;
  }
  // As when a container is given a single file.
  if ((old.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) return EBUSY;
  if ((old.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) != 0) return EPERM;
  // In a sticky folder such as /tmp, another user's file stays.
  const uid_t user = geteuid();
  const bool may_remove = user == 0 || user == old.stx_uid || user == folder.st_uid;
  return (folder.st_mode & S_ISVTX) != 0 && !may_remove ? EPERM : 0;
}

// Has the cases of Write.
int Probe(const std::string& path, size_t bytes) {
  if (path.empty()) return ENOENT;
  const fs::path target = FollowLinks(fs::path(".") / path);
  if (const std::optional<int> file = OwnDescriptor(target)) {
    const int flags = fcntl(*file, F_GETFL);
    return flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? EBADF : 0;
  }
  struct stat old{};
  if (stat(path.c_str(), &old) != 0) return errno == ENOENT ? ProbeFolder(target, bytes) : errno;
  if (S_ISDIR(old.st_mode)) return EISDIR;
  // Opening a FIFO would wait for its reader, and closing it would end the reading.
  if (!S_ISREG(old.st_mode)) return access(path.c_str(), W_OK) == 0 ? 0 : errno;
  const int error = ProbeFolder(target, bytes);
  return error != 0 ? error : ProbeRename(target);
}

absl::Status WritingStatus(int error, const std::string& path) {
  return error == 0 ? absl::OkStatus() : absl::ErrnoToStatus(error, "cannot write " + path);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  return ReadFileIf(path, [](std::string_view) { return absl::OkStatus(); });
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents) {
  return WriteFileAtomically(path, Pieces(&contents, 1));
}

absl::Status WriteFileAtomically(const std::string& path, Pieces pieces) {
  return WritingStatus(Write(path, pieces), path);
}

absl::Status CheckWritable(const std::string& path, int64_t bytes) {
  return WritingStatus(Probe(path, bytes), path);
}

bool AreOneFile(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return false;
  if (struct stat a{}, b{}; stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0) {
    // A device such as /dev/null has no contents.
    return a.st_dev == b.st_dev && a.st_ino == b.st_ino && !S_ISCHR(a.st_mode);
  }
  const fs::path a = FollowLinks(fs::path(".") / first), b = FollowLinks(fs::path(".") / second);
  std::error_code error;
  return a.filename() == b.filename() && fs::equivalent(a.parent_path(), b.parent_path(), error);
}

}  // namespace argand
