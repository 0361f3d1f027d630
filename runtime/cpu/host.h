// Facts about the processor that this process runs on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace argand::cpu {

// The cores in the affinity mask, or fewer if a control group's quota pays for fewer.
int UsableCores();

// Memory and swap, or less if a control group limits the process.
int64_t UsableMemoryBytes();

// "x86-64", "x86-64-v2" to "x86-64-v4", or "aarch64".
std::string HostArchitecture();

// Features go by LLVM's names. One that this runtime cannot look for counts as missing.
absl::Status CheckHostCanRun(const std::string& architecture,
                             const std::vector<std::string>& features);

}  // namespace argand::cpu
