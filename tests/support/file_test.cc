#include "support/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

int64_t CountFiles(const ScratchDirectory& directory) {
  return std::distance(std::filesystem::directory_iterator(directory.path()), {});
}

TEST(FileTest, ErrorsNameTheFile) {
  const ScratchDirectory directory;
  EXPECT_THAT(ReadFile(directory / "absent"), FailsWith("absent: No such file"));
  EXPECT_THAT(WriteFileAtomically(directory / "a/b", ""), FailsWith("a/b: No such file"));
  EXPECT_THAT(ReadFile(directory.path()), FailsWith("Is a directory"));
}

TEST(FileTest, WritesThroughASymbolicLink) {
  const ScratchDirectory directory;
  std::filesystem::create_symlink("file", directory / "link");
  for (const char* contents : {"created", "replaced"}) {
    ASSERT_OK(WriteFileAtomically(directory / "link", contents));
    EXPECT_EQ(*ReadFile(directory / "file"), contents);
  }
  std::filesystem::create_symlink("loop", directory / "loop");
  EXPECT_THAT(WriteFileAtomically(directory / "loop", ""), FailsWith("symbolic links"));
}

TEST(FileTest, ReplacesAFileOfTheLongestNameAndKeepsItsPermissions) {
  const ScratchDirectory directory;
  const std::string path = directory / std::string(255, 'n');
  ASSERT_OK(WriteFileAtomically(path, "old"));
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  ASSERT_OK(WriteFileAtomically(path, "new"));
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
}

TEST(FileTest, WritesToADescriptorWhereItStands) {
  const ScratchDirectory directory;
  ASSERT_OK(WriteFileAtomically(directory / "log", "old "));
  const int log = open((directory / "log").c_str(), O_WRONLY | O_APPEND);
  EXPECT_OK(WriteFileAtomically(absl::StrCat("/dev/fd/", log), "new"));
  close(log);
  EXPECT_EQ(*ReadFile(directory / "log"), "old new");
}

TEST(FileTest, WritesIntoAFifo) {
  const ScratchDirectory directory;
  ASSERT_EQ(mkfifo((directory / "fifo").c_str(), 0600), 0);
  const int reader = open((directory / "fifo").c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_OK(WriteFileAtomically(directory / "fifo", "x"));
  char byte = 0;
  EXPECT_EQ(read(reader, &byte, 1), 1);
  EXPECT_EQ(byte, 'x');
  close(reader);
}

TEST(FileTest, AnInterruptLeavesOneWholeFile) {
  const ScratchDirectory directory;
  const std::string path = directory / "file", contents(1 << 20, 'x');
  for (int round = 0; round < 10; ++round) {
    std::filesystem::remove(path);
    const pid_t writer = fork();
    if (writer == 0) {
      std::signal(SIGINT, SIG_DFL);
      while (WriteFileAtomically(path, contents).ok()) continue;
      _exit(1);
    }
    int status = 0;
    while (!std::filesystem::exists(path)) ASSERT_EQ(waitpid(writer, &status, WNOHANG), 0);
    usleep(300 * round);
    kill(writer, SIGINT);
    waitpid(writer, &status, 0);
    EXPECT_EQ(WTERMSIG(status), SIGINT);
    EXPECT_TRUE(*ReadFile(path) == contents);
    EXPECT_EQ(CountFiles(directory), 1);
  }
}

TEST(FileTest, CheckingAPathForeseesFailuresAndLeavesNoTrace) {
  const ScratchDirectory directory;
  ASSERT_OK(WriteFileAtomically(directory / "file", "old"));
  ASSERT_EQ(mkfifo((directory / "fifo").c_str(), 0600), 0);
  std::filesystem::create_symlink("missing/file", directory / "link");
  for (const char* name : {"file", "new", "fifo"}) EXPECT_OK(CheckWritable(directory / name, 100));
  for (const std::string& path :
       {directory.path(), directory / "new/", directory / "link", directory / "file/below",
        directory / std::string(300, 'x'), std::string("/dev/fd/999")}) {
    EXPECT_THAT(CheckWritable(path), FailsWith("cannot write " + path));
    EXPECT_EQ(CheckWritable(path), WriteFileAtomically(path, "new"));
  }
  EXPECT_THAT(CheckWritable(directory / "new", INT64_MAX), FailsWith("No space left"));
  EXPECT_EQ(*ReadFile(directory / "file"), "old");
  EXPECT_EQ(CountFiles(directory), 3);
}

TEST(FileTest, CheckingAPathFindsAFolderThatIsReadOnly) {
  const ScratchDirectory directory;
  std::filesystem::permissions(directory.path(), std::filesystem::perms(0555));
  // Root may write anywhere.
  constexpr uid_t kNobody = 65534;
  const uid_t user = geteuid();
  ASSERT_EQ(seteuid(user == 0 ? kNobody : user), 0);
  const absl::Status status = CheckWritable(directory / "new");
  ASSERT_EQ(seteuid(user), 0);
  EXPECT_THAT(status, FailsWith("Permission denied"));
}

TEST(FileTest, FindsOneFileUnderTwoNames) {
  const ScratchDirectory directory;
  std::filesystem::create_symlink("file", directory / "link");
  std::filesystem::create_directory_symlink(".", directory / "here");
  for (const bool exists : {false, true}) {
    if (exists) ASSERT_OK(WriteFileAtomically(directory / "file", ""));
    EXPECT_TRUE(AreOneFile(directory / "file", directory / "here/link"));
    EXPECT_FALSE(AreOneFile(directory / "file", directory / "other"));
  }
  EXPECT_FALSE(AreOneFile("/dev/null", "/dev/null"));
}

TEST(FileTest, AFailedWriteKeepsTheOldContents) {
  const ScratchDirectory directory;
  ASSERT_OK(WriteFileAtomically(directory / "file", "old"));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny{.rlim_cur = 8, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tiny);
  const absl::Status status = WriteFileAtomically(directory / "file", std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(status, FailsWith("File too large"));
  EXPECT_EQ(*ReadFile(directory / "file"), "old");
  EXPECT_EQ(CountFiles(directory), 1);
}

}  // namespace
}  // namespace argand
