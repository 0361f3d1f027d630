// Replays the stored artifacts from the stored checkpoint, against PyTorch's results.
#include "argand/runtime.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

const std::string kFolder = ARGAND_STORED_FILES "/v1/";
// One parameter is c64.
constexpr double kTolerance = 1e-6;

class Version1Test : public testing::TestWithParam<const char*> {};

TEST_P(Version1Test, ResumesTraining) {
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, Artifact::Load(kFolder + GetParam()));
  ASSERT_OK_AND_ASSIGN(const NamedArrays batch, ReadSafetensors(kFolder + "batch.safetensors"));
  ASSERT_OK_AND_ASSIGN(const NamedArrays wanted, ReadSafetensors(kFolder + "expected.safetensors"));
  ASSERT_OK_AND_ASSIGN(const Device device, Device::Open({.kind = artifact.signature().target}));
  State state(device);
  ASSERT_OK_AND_ASSIGN(Step step, Step::Create(artifact, state));
  ASSERT_OK(LoadCheckpoint(state, kFolder + "checkpoint.safetensors"));
  for (const auto& [name, value] : batch) ASSERT_OK(step.SetInput(name, value));

  for (const double loss : wanted.at("loss").values<double>()) {
    ASSERT_OK(step.Replay());
    EXPECT_NEAR(step.ReadOutput("loss").value().at(0).real(), loss, kTolerance);
  }
  EXPECT_EQ(state.Read("mix.step").value(), Array::Scalar<int64_t>(5));
  for (const char* name : {"filter", "mix", "bias"}) {
    ASSERT_OK_AND_ASSIGN(const Array value, state.Read(name));
    ASSERT_EQ(value.type_name(), wanted.at(name).type_name());
    for (int64_t i = 0; i < value.size(); ++i) {
      EXPECT_LE(std::abs(value.at(i) - wanted.at(name).at(i)), kTolerance) << name << " at " << i;
    }
  }
}

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(Cpu, Version1Test, testing::Values("cpu.argand"));
#endif
#ifdef ARGAND_HAS_CUDA
INSTANTIATE_TEST_SUITE_P(Cuda, Version1Test, testing::Values("cuda.argand"));
#endif

}  // namespace
}  // namespace argand
