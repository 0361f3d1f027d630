#include "runtime/cpu/host.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <map>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "runtime/cpu/control_groups.h"

namespace argand::cpu {
namespace {

using Features = std::map<std::string, bool>;

#if defined(__x86_64__)

constexpr const char* kForeignFamily = "aarch64";

Features HostFeatures() {
  // The builtin takes only literals. It also asks whether the system saves the wide registers.
#define FEATURE(name) {name, __builtin_cpu_supports(name) != 0}
  return {FEATURE("cmov"),       FEATURE("mmx"),        FEATURE("sse"),       FEATURE("sse2"),
          FEATURE("sse3"),       FEATURE("ssse3"),      FEATURE("sse4.1"),    FEATURE("sse4.2"),
          FEATURE("popcnt"),     FEATURE("avx"),        FEATURE("avx2"),      FEATURE("bmi"),
          FEATURE("bmi2"),       FEATURE("f16c"),       FEATURE("fma"),       FEATURE("lzcnt"),
          FEATURE("movbe"),      FEATURE("xsave"),      FEATURE("avx512f"),   FEATURE("avx512bw"),
          FEATURE("avx512cd"),   FEATURE("avx512dq"),   FEATURE("avx512vl"),  FEATURE("avx512bf16"),
          FEATURE("avx512fp16"), FEATURE("avx512vbmi"), FEATURE("avx512vnni")};
#undef FEATURE
}

std::string BestArchitecture(const Features& host) {
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::all_of(names, [&](const char* name) { return host.at(name); });
  };
  if (!has({"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"})) return "x86-64";
  if (!has({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"})) return "x86-64-v2";
  if (!has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"})) return "x86-64-v3";
  return "x86-64-v4";
}

#elif defined(__aarch64__)

constexpr const char* kForeignFamily = "x86-64";

Features HostFeatures() {
  const auto has = [](uint64_t bit) { return (getauxval(AT_HWCAP) & bit) != 0; };
  return {{"fp-armv8", has(HWCAP_FP)},      {"neon", has(HWCAP_ASIMD)},
          {"fullfp16", has(HWCAP_ASIMDHP)}, {"complxnum", has(HWCAP_FCMA)},
          {"lse", has(HWCAP_ATOMICS)},      {"sve", has(HWCAP_SVE)}};
}

std::string BestArchitecture(const Features&) { return "aarch64"; }

#else
#error "Argand runs on x86-64 and AArch64."
#endif

}  // namespace

int UsableCores() {
  cpu_set_t mask;
  const int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                            ? CPU_COUNT(&mask)
                            : std::thread::hardware_concurrency();
  // Threads beyond the quota would spin it away, and then the whole process is paused.
  return std::max<int64_t>(std::min(cores, ReadControlGroups().cores), 1);
}

int64_t UsableMemoryBytes() {
  struct sysinfo system{};
  if (sysinfo(&system) != 0) return INT64_MAX;
  const Limits limits = ReadControlGroups();
  const int64_t memory = std::min<int64_t>(system.totalram * system.mem_unit, limits.memory);
  const int64_t swap = std::min<int64_t>(system.totalswap * system.mem_unit, limits.swap);
  return std::min(memory + swap, limits.memory_and_swap);
}

std::string HostArchitecture() { return BestArchitecture(HostFeatures()); }

absl::Status CheckHostCanRun(const std::string& architecture,
                             const std::vector<std::string>& features) {
  const Features host = HostFeatures();
  std::vector<std::string> missing;
  for (const std::string& feature : features) {
    const auto found = host.find(feature);
    if (found == host.end()) {
      missing.push_back(feature + " (unknown to this runtime)");
    } else if (!found->second) {
      missing.push_back(feature);
    }
  }
  const bool foreign = architecture.starts_with(kForeignFamily);
  if (!foreign && missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the artifact was compiled for ", architecture, ", but this CPU is ", BestArchitecture(host),
      foreign ? "" : " and lacks " + absl::StrJoin(missing, ", ")));
}

}  // namespace argand::cpu
