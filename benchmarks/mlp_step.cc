// The MLP's training step on the CPU. compare.py times the same one under PyTorch.
#include "benchmark/benchmark.h"

#include "argand/argand.h"
#include "examples/models.h"
#include "support/status.h"

namespace argand {
namespace {

// On one batch the loss would soon be 0 and the moments subnormal, which is slow and unlike
// training. So each step has its own, and each repetition starts from the initial state.
constexpr int kSteps = 500;
constexpr int kWarmUpSteps = 50;

absl::Status TimeMlp(benchmark::State& timer) {
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open());
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact,
                          Compile(examples::Mlp(), CompileOptions::For(device)));
  ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact, State(device)));
  Random random(1);
  std::vector<NamedArrays> batches(kWarmUpSteps + kSteps);
  for (NamedArrays& batch : batches) batch = examples::MlpBatch(random);

  auto next = batches.begin();
  const auto train = [&] {
    for (const auto& [name, value] : *next++) ARGAND_RETURN_IF_ERROR(step.SetInput(name, value));
    return step.Replay();
  };
  for (int i = 0; i < kWarmUpSteps; ++i) ARGAND_RETURN_IF_ERROR(train());
  while (timer.KeepRunning()) ARGAND_RETURN_IF_ERROR(train());
  timer.SetLabel(device.name());
  return absl::OkStatus();
}

void MlpStep(benchmark::State& timer) {
  const absl::Status status = TimeMlp(timer);
  if (!status.ok()) timer.SkipWithError(status.ToString().c_str());
}
BENCHMARK(MlpStep)->Iterations(kSteps)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace argand
