#include "support/file.h"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

TEST(FileTest, ErrorsNameTheFile) {
  const ScratchDirectory directory;
  EXPECT_THAT(ReadFile(directory / "absent"), FailsWith("absent: No such file"));
  EXPECT_THAT(WriteFileAtomically(directory / "a/b", ""), FailsWith("a/b: No such file"));
  EXPECT_THAT(ReadFile(directory.path()), FailsWith("Is a directory"));
}

TEST(FileTest, WritesThroughASymbolicLink) {
  const ScratchDirectory directory;
  ASSERT_OK(WriteFileAtomically(directory / "file", "old"));
  std::filesystem::create_symlink("file", directory / "link");
  ASSERT_OK(WriteFileAtomically(directory / "link", "new"));
  EXPECT_EQ(*ReadFile(directory / "file"), "new");
}

TEST(FileTest, AFailedWriteKeepsTheOldContents) {
  const ScratchDirectory directory;
  ASSERT_OK(WriteFileAtomically(directory / "file", "old"));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny{.rlim_cur = 8, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const absl::Status status = WriteFileAtomically(directory / "file", std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(status, FailsWith("File too large"));
  EXPECT_EQ(*ReadFile(directory / "file"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory.path()), {}), 1);
}

}  // namespace
}  // namespace argand
