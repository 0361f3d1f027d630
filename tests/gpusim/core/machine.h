// The simulated hardware, and the work that runs on it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>

#include "tests/gpusim/core/accessor.h"
#include "tests/gpusim/core/footprint.h"
#include "tests/gpusim/core/memory.h"
#include "tests/gpusim/core/profile.h"
#include "tests/gpusim/core/settings.h"
#include "tests/gpusim/probe.h"

namespace argand::gpusim {

inline constexpr int kDeviceCount = 2;
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kMaxStaticSharedBytes = 48 << 10;
inline constexpr int kMaxSharedBytes = 227 << 10;
inline constexpr int kRegistersPerBlock = 65536;

struct Machine {
  Memory memory;
  Tag last_tag = 0;
  std::mt19937_64 random;
  Counters counters;
  std::map<std::string, Traffic> traffic;  // By kernel.
  NodeProfile running;                     // Where a kernel describes itself.
};

// A copy, a memset, a kernel, a library call or a whole graph.
struct Work {
  std::string name;
  std::function<Footprint()> run;
  // For work that other ranks may hold up. Gets as far as it can, and says whether `run` may
  // follow.
  std::function<bool()> advance;
  // Those of the collectives that it is or holds.
  std::set<const void*> communicators;
};

// Work that makes all its accesses through one Accessor.
Work MakeWork(Machine& machine, int device, std::string name, std::function<void(Accessor&)> body);

// Runs `work`, naming it in any failure. Gives nothing while it is held up.
std::optional<Footprint> Run(const Work& work);

// For two pieces of work that nothing orders.
void CheckNoConflict(Memory& memory, const std::string& name, const Footprint& footprint,
                     const std::string& other_name, const Footprint& other);

}  // namespace argand::gpusim
