#include "passes/machine.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include "support/status.h"

namespace argand::passes {
namespace {

Machine Cpu(std::string architecture, std::string triple, std::vector<std::string> features,
            int64_t vector_bytes, int64_t vector_registers) {
  // The thread count is left to the runtime, so `parallelism` suits a desktop's worth of cores.
  std::string processor = triple.starts_with("aarch64") ? "generic" : architecture;
  return {.architecture = std::move(architecture),
          .triple = std::move(triple),
          .processor = std::move(processor),
          .features = std::move(features),
          .vector_bytes = vector_bytes,
          .vector_registers = vector_registers,
          .parallelism = 16,
          .ops_per_byte = 3,
          .launch_bytes = 16 << 10};
}

struct PtxTarget {
  int capability;
  // The oldest that names the target, which the most drivers accept.
  const char* version;
};

// PTX runs on its target and on every later GPU, so a GPU takes the first that is not beyond it.
// The kernels need nothing newer than sm_90, which is what the stand-in driver can check.
constexpr std::array<PtxTarget, 5> kPtxTargets = {
    {{90, "ptx78"}, {89, "ptx78"}, {86, "ptx71"}, {80, "ptx70"}, {75, "ptx70"}}};

// 90 for "sm_90", and 0 for what is not spelled so.
int CapabilityOf(const std::string& architecture) {
  int capability = 0;
  const bool is_number = absl::SimpleAtoi(absl::StripPrefix(architecture, "sm_"), &capability);
  return is_number && architecture == absl::StrCat("sm_", capability) ? capability : 0;
}

// Sized as an H100: 132 multiprocessors, 30 T instructions and 3 TB a second, 1 µs a graph node.
Machine Gpu(std::string architecture, const PtxTarget& target) {
  return {.architecture = std::move(architecture),
          .is_gpu = true,
          .triple = "nvptx64-nvidia-cuda",
          .processor = absl::StrCat("sm_", target.capability),
          .features = {target.version},
          .vector_bytes = 16,
          .vector_registers = 64,
          .parallelism = 2 * 132,
          .ops_per_byte = 10,
          .launch_bytes = 3 << 20};
}

// Within a triple, the better machine comes first.
std::vector<Machine> KnownCpus() {
  const std::string x86 = "x86_64-unknown-linux-gnu";
  const std::vector<std::string> v2 = {"sse4.2", "popcnt"};
  std::vector<std::string> v3 = v2;
  v3.insert(v3.end(), {"avx", "avx2", "fma", "f16c", "bmi", "bmi2"});
  std::vector<std::string> v4 = v3;
  v4.insert(v4.end(), {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  return {Cpu("x86-64-v4", x86, v4, 64, 32), Cpu("x86-64-v3", x86, v3, 32, 16),
          Cpu("x86-64-v2", x86, v2, 16, 16),
          Cpu("aarch64", "aarch64-unknown-linux-gnu", {"neon"}, 16, 32)};
}

}  // namespace

absl::StatusOr<Machine> DescribeMachine(const std::string& architecture) {
  for (const PtxTarget& target : kPtxTargets) {
    if (target.capability <= CapabilityOf(architecture)) return Gpu(architecture, target);
  }
  std::vector<std::string> names;
  for (Machine& machine : KnownCpus()) {
    if (machine.architecture == architecture) return std::move(machine);
    names.push_back(machine.architecture);
  }
  return InvalidArgument("unknown architecture '", architecture, "'; the known ones are ",
                         absl::StrJoin(names, ", "), ", and every GPU from sm_",
                         kPtxTargets.back().capability, " on");
}

std::string HostArchitecture() {
  const llvm::Triple host(llvm::sys::getProcessTriple());
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  for (const Machine& machine : KnownCpus()) {
    if (llvm::Triple(machine.triple).getArch() == host.getArch() &&
        llvm::all_of(machine.features, [&](const std::string& f) { return features.lookup(f); })) {
      return machine.architecture;
    }
  }
  return host.getArchName().str();
}

}  // namespace argand::passes
