#include "runtime/cpu/control_groups.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace argand::cpu {
namespace {

using Words = std::vector<std::string>;

// The process's group for each controller. A line of version 1 is as in "4:cpu,cpuacct:/jobs/7",
// and that of version 2, "0::/jobs/7", is filed under the empty name.
std::map<std::string, std::string> OwnGroups(const std::string& root) {
  std::map<std::string, std::string> groups;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const auto controller : absl::StrSplit(fields[1], ',')) {
      groups.emplace(controller, fields[2]);
    }
  }
  return groups;
}

struct Mount {
  // The group that it shows, and the folder where it does.
  std::string group, folder;
  Words controllers;
};

// As in "37 36 0:33 /docker/5f /sys/fs/cgroup/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct".
std::optional<Mount> ParseMount(const std::string& line) {
  const Words fields = absl::StrSplit(line, ' ');
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return std::nullopt;
  if (dash[1] != "cgroup" && dash[1] != "cgroup2") return std::nullopt;
  Mount mount;
  if (!absl::CUnescape(fields[3], &mount.group) || !absl::CUnescape(fields[4], &mount.folder)) {
    return std::nullopt;
  }
  mount.controllers = dash[1] == "cgroup2" ? Words{""} : Words(absl::StrSplit(dash[3], ','));
  return mount;
}

// The folders of `group` and of those above it, as far as the mount shows them, the lowest first.
Words FoldersOf(const std::string& group, const Mount& mount) {
  const auto names_in = [](const std::string& path) -> Words {
    return absl::StrSplit(path, '/', absl::SkipEmpty());
  };
  const Words own = names_in(group), top = names_in(mount.group);
  const auto [below, unmatched] = std::ranges::mismatch(own, top);
  // In a namespace ".." leads above its root, through groups whose names are hidden.
  const auto is_up = [](const std::string& name) { return name == ".."; };
  if (!std::all_of(unmatched, top.end(), is_up) || std::any_of(below, own.end(), is_up)) return {};
  Words folders = {mount.folder};
  if (unmatched != top.end()) return folders;
  for (auto name = below; name != own.end(); ++name) {
    folders.push_back(folders.back() + "/" + *name);
  }
  std::ranges::reverse(folders);
  return folders;
}

// "No limit" is "max" or -1, and a group may lack the file.
std::optional<int64_t> NumberIn(const std::string& file) {
  int64_t number = 0;
  return std::ifstream(file) >> number && number >= 0 ? std::optional(number) : std::nullopt;
}

void Tighten(int64_t& limit, std::optional<int64_t> value) {
  limit = std::min(limit, value.value_or(limit));
}

void ObeyQuota(std::optional<int64_t> quota, std::optional<int64_t> period, Limits& limits) {
  if (quota && period && *quota > 0 && *period > 0) {
    Tighten(limits.cores, (*quota - 1) / *period + 1);
  }
}

void ObeyVersion2(const std::string& folder, Limits& limits) {
  if (int64_t quota = 0, period = 0; std::ifstream(folder + "/cpu.max") >> quota >> period) {
    ObeyQuota(quota, period, limits);
  }
  Tighten(limits.memory, NumberIn(folder + "/memory.max"));
  Tighten(limits.swap, NumberIn(folder + "/memory.swap.max"));
}

void ObeyVersion1Memory(const std::string& folder, bool is_own, Limits& limits) {
  if (!is_own && NumberIn(folder + "/memory.use_hierarchy") == 0) return;
  Tighten(limits.memory, NumberIn(folder + "/memory.limit_in_bytes"));
  Tighten(limits.memory_and_swap, NumberIn(folder + "/memory.memsw.limit_in_bytes"));
  // These also count the groups above the mount, which a container cannot see.
  std::ifstream statistics(folder + "/memory.stat");
  std::string name;
  for (int64_t value = 0; statistics >> name >> value;) {
    if (name == "hierarchical_memory_limit") Tighten(limits.memory, value);
    if (name == "hierarchical_memsw_limit") Tighten(limits.memory_and_swap, value);
  }
}

void Obey(const std::string& controller, const std::string& folder, bool is_own, Limits& limits) {
  if (controller.empty()) ObeyVersion2(folder, limits);
  if (controller == "memory") ObeyVersion1Memory(folder, is_own, limits);
  if (controller == "cpu") {
    ObeyQuota(NumberIn(folder + "/cpu.cfs_quota_us"), NumberIn(folder + "/cpu.cfs_period_us"),
              limits);
  }
}

}  // namespace

Limits ReadControlGroups(const std::string& root) {
  const std::map<std::string, std::string> groups = OwnGroups(root);
  Limits limits;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::optional<Mount> mount = ParseMount(line);
    if (!mount) continue;
    for (const std::string& controller : mount->controllers) {
      if (!groups.contains(controller)) continue;
      const Words folders = FoldersOf(groups.at(controller), *mount);
      for (const std::string& folder : folders) {
        Obey(controller, root + folder, /*is_own=*/folder == folders.front(), limits);
      }
    }
  }
  return limits;
}

}  // namespace argand::cpu
