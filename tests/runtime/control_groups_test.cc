// Control groups as Linux shows them, in folders that the tests make.
#include "runtime/cpu/control_groups.h"

#include <filesystem>
#include <fstream>

#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand::cpu {
namespace {

constexpr int64_t kNone = INT64_MAX;

class ControlGroupsTest : public testing::Test {
 protected:
  ControlGroupsTest() { Mount("/", "/", "ext4 /dev/sda1 rw,cpu"); }

  void Write(const std::string& path, const std::string& line) const {
    const std::filesystem::path file = root_.path() + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::app) << line << '\n';
  }

  void Join(const std::string& line) const { Write("/proc/self/cgroup", line); }

  void Mount(const std::string& group, const std::string& folder, const std::string& type) const {
    Write("/proc/self/mountinfo", "37 36 0:33 " + group + " " + folder + " rw shared:9 - " + type);
  }

  void SetQuota(const std::string& folder, int quota, int period = 100000) const {
    Write(folder + "/cpu.cfs_quota_us", std::to_string(quota));
    Write(folder + "/cpu.cfs_period_us", std::to_string(period));
  }

  Limits Read() const { return ReadControlGroups(root_.path()); }

 private:
  ScratchDirectory root_;
};

TEST_F(ControlGroupsTest, Version2TakesTheTightestOnThePath) {
  Join("0::/jobs/7:a/step");
  Mount("/", "/sys/fs/cgroup", "cgroup2 cgroup2 rw,nsdelegate");
  Write("/sys/fs/cgroup/jobs/cpu.max", "800000 100000");
  Write("/sys/fs/cgroup/jobs/7:a/cpu.max", "125000 50000");
  Write("/sys/fs/cgroup/jobs/7:a/step/cpu.max", "max 100000");
  Write("/sys/fs/cgroup/jobs/8/cpu.max", "100000 100000");
  Write("/sys/fs/cgroup/jobs/memory.max", "4096");
  Write("/sys/fs/cgroup/jobs/7:a/memory.max", "max");
  Write("/sys/fs/cgroup/jobs/7:a/step/memory.max", "8192");
  Write("/sys/fs/cgroup/jobs/7:a/memory.swap.max", "0");
  const Limits limits = Read();
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.memory, 4096);
  EXPECT_EQ(limits.swap, 0);
}

TEST_F(ControlGroupsTest, Version1HasAPathForEachControllerBesideAnEmptyVersion2) {
  for (const char* line : {"5:memory:/m/n", "4:cpuset:/s", "3:cpu,cpuacct:/a/b", "0::/"})
    Join(line);
  Mount("/", "/cg/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  Mount("/", "/cg/cpuset", "cgroup cgroup rw,cpuset");
  Mount("/", "/cg/memory", "cgroup cgroup rw,memory");
  Mount("/", "/cg/unified", "cgroup2 cgroup2 rw");
  SetQuota("/cg/cpu,cpuacct", -1);
  SetQuota("/cg/cpu,cpuacct/a", 200000);
  SetQuota("/cg/cpu,cpuacct/a/b", -1);
  SetQuota("/cg/cpuset/s", 1000);
  Write("/cg/memory/m/memory.limit_in_bytes", "4096");
  Write("/cg/memory/m/memory.memsw.limit_in_bytes", "6144");
  Write("/cg/memory/m/n/memory.limit_in_bytes", "9223372036854771712");
  const Limits limits = Read();
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits.memory, 4096);
  EXPECT_EQ(limits.memory_and_swap, 6144);
}

TEST_F(ControlGroupsTest, AHybridMayKeepOneControllerInEachVersion) {
  Join("1:cpu:/a");
  Join("0::/b");
  Mount("/", "/cg/cpu", "cgroup cgroup rw,cpu");
  Mount("/", "/cg/unified", "cgroup2 cgroup2 rw");
  SetQuota("/cg/cpu/a", 50000);
  Write("/cg/unified/b/memory.max", "4096");
  EXPECT_EQ(Read().cores, 1);
  EXPECT_EQ(Read().memory, 4096);
}

TEST_F(ControlGroupsTest, AContainersMountBeginsAtItsOwnGroup) {
  Join("1:cpu,memory:/docker/5 f/inner");
  Mount("/docker/5\\040f", "/my\\040cg", "cgroup cgroup ro,cpu,memory");
  Mount("/docker/5", "/neighbour", "cgroup cgroup ro,cpu,memory");
  SetQuota("/my cg", 600000);
  SetQuota("/my cg/inner", 400000);
  SetQuota("/neighbour", 100000);
  Write("/my cg/memory.limit_in_bytes", "8192");
  Write("/my cg/inner/memory.stat", "cache 12\nhierarchical_memory_limit 4096\nrss 5");
  EXPECT_EQ(Read().cores, 4);
  EXPECT_EQ(Read().memory, 4096);
}

TEST_F(ControlGroupsTest, AVersion1ParentMayLeaveItsChildrensMemoryAlone) {
  Join("1:memory:/a/b");
  Mount("/", "/cg", "cgroup cgroup rw,memory");
  for (const std::string folder : {"/cg/a", "/cg/a/b"})
    Write(folder + "/memory.use_hierarchy", "0");
  Write("/cg/a/memory.limit_in_bytes", "4096");
  Write("/cg/a/b/memory.limit_in_bytes", "8192");
  EXPECT_EQ(Read().memory, 8192);
}

TEST_F(ControlGroupsTest, ANamespaceShowsItsOwnRootAndMayInheritAMountFromAbove) {
  Join("0::/");
  Mount("/", "/cg", "cgroup2 cgroup2 rw");
  Mount("/../..", "/outer", "cgroup2 cgroup2 rw");
  Write("/cg/cpu.max", "150000 100000");
  Write("/outer/memory.max", "4096");
  EXPECT_EQ(Read().cores, 2);
  EXPECT_EQ(Read().memory, 4096);
}

TEST_F(ControlGroupsTest, AProcessThatWasMovedOutOfItsNamespaceIsFreeOfIt) {
  Join("0::/../other");
  Mount("/", "/cg", "cgroup2 cgroup2 rw");
  Write("/cg/cpu.max", "100000 100000");
  EXPECT_EQ(Read().cores, kNone);
}

TEST_F(ControlGroupsTest, MissingAndDamagedFilesLimitNothing) {
  EXPECT_EQ(Read().cores, kNone);
  for (const char* line : {"", "nonsense", "0::/a", "1:cpu:/a"}) Join(line);
  for (const char* line : {"", "- cgroup2", "1 2 3 4 5 6 - cgroup"})
    Write("/proc/self/mountinfo", line);
  Mount("/", "/two", "cgroup2 cgroup2 rw");
  Mount("/", "/one", "cgroup cgroup rw,cpu");
  Write("/two/a/cpu.max", "100000 0");
  Write("/two/a/memory.max", "");
  Write("/one/a/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(Read().cores, kNone);
  EXPECT_EQ(Read().memory, kNone);
}

}  // namespace
}  // namespace argand::cpu
