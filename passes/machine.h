// A plain description of the machine that a step is compiled for. Heuristics read only this, never
// a live device, so any machine compiles the same bytes for any other.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace argand::passes {

struct Machine {
  // "x86-64-v3", "aarch64", "sm_90" and so on.
  std::string architecture;
  bool is_gpu = false;
  std::string triple;
  // What LLVM generates code for. A GPU may take the code of an earlier one.
  std::string processor;
  // What the code may use beyond the triple's baseline, by LLVM's names.
  std::vector<std::string> features;

  // The widest load or store, and how many registers of that size a thread has.
  int64_t vector_bytes;
  int64_t vector_registers;
  // How many tasks or blocks keep the machine busy.
  int64_t parallelism;
  // The arithmetic that fits in the time that one byte takes to or from memory.
  double ops_per_byte;
  // The bytes that could be moved in the time that starting a kernel takes.
  int64_t launch_bytes;
};

absl::StatusOr<Machine> DescribeMachine(const std::string& architecture);

// The best architecture that the compiling machine's own CPU can run.
std::string HostArchitecture();

}  // namespace argand::passes
