// A description of the machine that a step is compiled for. Heuristics read only this, never a
// live device, so any machine compiles the same bytes for any other.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "ir/ops.h"

namespace argand::passes {

// Where the runtime finds a routine. `kHost` is its own code for CPUs, `kProcess` what the program
// that runs the step has registered, and `kRanks` MPI or NCCL.
enum class Library { kHost, kProcess, kRanks, kLapack, kCublas, kCudnn, kCufft, kCusolver };

struct Target {
  // "x86-64-v3", "aarch64", "sm_90" and so on, without any settings.
  std::string architecture;
  std::string triple;
  // What LLVM generates code for. A GPU may take the code of an earlier one.
  std::string processor;
  // What the code may use beyond the triple's baseline, by LLVM's names.
  std::vector<std::string> features;

  // The widest load or store, and how many registers of that size a thread has.
  int64_t vector_bytes;
  int64_t vector_registers;
  // Whether a vector is one instruction, with masked loads and shuffles. On a GPU it only widens a
  // thread's loads and stores.
  bool has_simd = false;
  // What a kernel may assume of a tensor's address, beyond the alignment of its elements.
  int64_t alignment = 1;

  // Cores or multiprocessors, and how many tasks or blocks keep one of them busy.
  int64_t cores;
  int64_t tasks_per_core = 1;
  // The threads that run a task together. They share memory, and can wait for each other.
  int64_t team_threads = 1;

  // The caches that a core has to itself, which keep their contents from one kernel to the next;
  // and the one that all share.
  int64_t l1_bytes = 0, l2_bytes = 0;
  int64_t shared_cache_bytes;
  // The arithmetic that fits in the time that one byte takes to or from memory.
  double ops_per_byte;
  // The bytes that could be moved in the time that starting a kernel takes.
  int64_t launch_bytes;

  // Whether a generated product computes its operands as it stages them. Otherwise it reads them
  // from memory, with any strides.
  bool stages_matmul_operands = false;
  // The schedules that only some targets have code for: `fft` and `attention`.
  std::vector<ir::Schedule> special_schedules;
  std::vector<Library> libraries;

  // How many tasks or blocks keep the machine busy.
  int64_t parallelism() const { return cores * tasks_per_core; }
  // How many a CPU's large kernels have tasks for. Finer tasks cost little, so there are enough for
  // a machine of twice the size.
  int64_t most_threads() const { return cores == 1 ? 1 : 2 * parallelism(); }
  bool has_teams() const { return team_threads > 1; }
  bool Has(ir::Schedule schedule) const;
  bool Has(Library library) const { return llvm::is_contained(libraries, library); }

  // The machine that the ops within `op` run on. In a resident loop that is one thread or one
  // block, which can call no library.
  Target For(mlir::Operation* op) const;
};

// An architecture, and then any of ",cores=64", ",l2=1024" in KiB, and ",tune=sm_90", which takes
// the sizes of another.
absl::StatusOr<Target> DescribeTarget(const std::string& description);

// The best architecture that the compiling machine's own CPU can run.
std::string HostArchitecture();

}  // namespace argand::passes
