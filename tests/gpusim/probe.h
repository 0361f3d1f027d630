// What a test can ask the stand-in driver. Needs no CUDA header and no link to the driver.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <string>
#include <vector>

namespace argand::gpusim {

// Totals since the last Reset. Work runs late, so synchronise before reading what has run.
struct Counters {
  int64_t kernel_launches = 0;  // Calls of cuLaunchKernel outside a capture.
  int64_t graph_launches = 0;
  int64_t captures = 0;
  int64_t graph_nodes = 0;       // In the graph that was instantiated last.
  int64_t allocations = 0;       // Of device and of pinned memory.
  int64_t synchronizations = 0;  // Calls that make the host wait.
  int64_t copies = 0;            // Calls outside a capture.
  int64_t kernels_run = 0;       // Graph nodes included.
  int64_t bytes_copied = 0;      // By the copies that have run, graph nodes included.
  int64_t bytes_moved = 0;       // To and from device memory, by kernels and library calls.
  int64_t instructions = 0;      // As in Traffic, summed over the kernels that have run.
  int64_t span = 0;              // Likewise, as if no two kernels overlapped.
  int64_t violations = 0;
  int64_t cubins_refused = 0;  // A cubin is refused once, and loads from then on.
  int64_t cubins_loaded = 0;
};

// What a kernel did. A request is one warp's load, store or atomic in global memory.
struct Traffic {
  int64_t requests = 0;
  int64_t sectors = 0;  // Distinct aligned 32-byte pieces, summed over the requests.
  int64_t bytes = 0;
  int64_t instructions = 0;  // One counts once for a warp, however many lanes take part.
  // The longest chain of instructions in any block. From each barrier to the next it follows the
  // warp that executes the most.
  int64_t span = 0;

  double SectorsPerRequest() const { return static_cast<double>(sectors) / requests; }
};

struct GraphNode {
  // As in "node 3 (kernel add)" or "node 4 (ncclAllReduce)".
  std::string name;
  // For each node, whether a path leads from it to this one.
  std::vector<bool> follows;
};

class Probe {
 public:
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // Null where libcuda.so.1 is a real driver, or is missing.
  static Probe* Find() {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    void* entry = driver == nullptr ? nullptr : dlsym(driver, "GpusimProbe");
    return entry == nullptr ? nullptr : reinterpret_cast<Probe* (*)()>(entry)();
  }

  virtual Counters Count() = 0;
  // Accepted calls of a routine, captured or not. Names drop _v2 and _64: "cublasZgemv".
  virtual int64_t LibraryCalls(const std::string& routine) = 0;
  virtual Traffic KernelTraffic(const std::string& kernel) = 0;
  // Device and pinned allocations that have not been freed.
  virtual int64_t LiveAllocations() = 0;
  // Empty if there has been none since the last Reset.
  virtual std::string LastViolation() = 0;
  // Seeds the order of blocks, warps, streams and graph nodes.
  virtual void SetSeed(uint64_t seed) = 0;
  // Zeroes the counters and forgives violations, which otherwise fail the process when it exits.
  virtual void Reset() = 0;
  // The graph that was instantiated last, in the order of capture.
  virtual std::vector<GraphNode> LastGraph() = 0;

 protected:
  Probe() = default;
  ~Probe() = default;
};

}  // namespace argand::gpusim
