#include "support/parse_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"

namespace argand {
namespace {

constexpr size_t kBlockBytes = 1 << 16;

struct KindOfFile {
  std::string_view magic;
  const char* name;
};

constexpr std::array<KindOfFile, 8> kKinds = {{
    {"\211ARGAND\n", "an Argand artifact"},
    {kNpyMagic, "an .npy file"},
    {kZipMagic, "a zip archive, as numpy.savez and torch.save write"},
    {"\37\213", "a gzip archive"},
    {"\211HDF", "an HDF5 file"},
    {"version https://git-lfs", "a Git LFS pointer to a file that was not fetched"},
    {"\377\376", "text in UTF-16"},
    {"\376\377", "text in UTF-16"},
}};

size_t PhysicalMemory() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

// Appends until `contents` has at least `bytes`, or the file ends. False after an error.
bool ReadUpTo(int file, size_t bytes, std::string& contents) {
  std::array<char, kBlockBytes> block;
  while (contents.size() < bytes) {
    const ssize_t count = read(file, block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.append(block.data(), count);
  }
  return true;
}

}  // namespace

absl::Status WrongKindOfFile(const char* wanted, std::string_view bytes) {
  for (const KindOfFile& kind : kKinds) {
    if (bytes.starts_with(kind.magic)) {
      return InvalidArgument("this is not ", wanted, ", but ", kind.name);
    }
  }
  return InvalidArgument("this is not ", wanted);
}

absl::StatusOr<std::string> ReadFileIf(const std::string& path,
                                       const std::function<absl::Status(std::string_view)>& check) {
  const auto failure = [&](int error) { return absl::ErrnoToStatus(error, "cannot read " + path); };
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return failure(errno);
  const absl::Cleanup closer = [file] { close(file); };

  std::string contents;
  if (!ReadUpTo(file, kBlockBytes, contents)) return failure(errno);
  if (contents.size() < kBlockBytes) return contents;
  ARGAND_RETURN_IF_ERROR(WithContext(check(contents), path));

  // The system grants more memory than it has, and then kills the process that uses it.
  const size_t limit = PhysicalMemory();
  struct stat info{};
  if (fstat(file, &info) != 0) return failure(errno);
  if (info.st_size >= limit) return failure(ENOMEM);
  try {
    contents.reserve(info.st_size);
    if (!ReadUpTo(file, limit, contents)) return failure(errno);
  } catch (const std::bad_alloc&) {
    return failure(ENOMEM);
  }
  if (contents.size() >= limit) return failure(ENOMEM);
  return contents;
}

}  // namespace argand
