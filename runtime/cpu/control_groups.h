// The limits that Linux's control groups, of either version, put on this process.
#pragma once

#include <cstdint>
#include <string>

namespace argand::cpu {

// Each is the tightest of the process's own group and those above it.
struct Limits {
  // The CPU quota, rounded up.
  int64_t cores = INT64_MAX;
  // In bytes. Version 2 limits swap by itself, and version 1 together with memory.
  int64_t memory = INT64_MAX, swap = INT64_MAX, memory_and_swap = INT64_MAX;
};

// `root` comes before every path, /proc/self/cgroup included.
Limits ReadControlGroups(const std::string& root = "");

}  // namespace argand::cpu
