// A million replays of a small step, each with a new input and learning rate, must not grow the
// process.
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "benchmark/benchmark.h"

#include "argand/argand.h"
#include "examples/models.h"
#include "support/status.h"

namespace argand {
namespace {

int64_t HeapBytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

int64_t ResidentBytes() {
  int64_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

absl::Status Replay(benchmark::State& timer) {
  constexpr int kWarmUpSteps = 1000;
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open());
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact,
                          Compile(examples::Regression(), CompileOptions::For(device)));
  State state(device);
  ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact, state));
  Random random(1);
  const NamedArrays batch = examples::RegressionBatch(random);
  const auto train = [&] {
    for (const auto& [name, value] : batch) ARGAND_RETURN_IF_ERROR(step.SetInput(name, value));
    ARGAND_RETURN_IF_ERROR(state.Write("adam.lr", Array::Scalar(1e-3)));
    ARGAND_RETURN_IF_ERROR(step.Replay());
    return step.ReadOutput("loss").status();
  };
  for (int i = 0; i < kWarmUpSteps; ++i) ARGAND_RETURN_IF_ERROR(train());
  ResidentBytes();  // The first reading brings in its own code.
  const int64_t resident = ResidentBytes(), heap = HeapBytes();
  while (timer.KeepRunning()) ARGAND_RETURN_IF_ERROR(train());
  const int64_t heap_growth = HeapBytes() - heap;
  timer.counters["resident_growth"] = ResidentBytes() - resident;
  timer.counters["heap_growth"] = heap_growth;
  return absl::OkStatus();
}

void MillionReplays(benchmark::State& timer) {
  const absl::Status status = Replay(timer);
  if (!status.ok()) timer.SkipWithError(status.ToString().c_str());
}
BENCHMARK(MillionReplays)->Iterations(1'000'000)->UseRealTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace argand
