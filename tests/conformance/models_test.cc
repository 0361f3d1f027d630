// Whole training steps: their numbers on every back end, and the launches that they take.
#include "examples/models.h"

#include "runtime/artifact/schema_generated.h"
#include "tests/conformance/bundle/recorder.h"
#include "tests/conformance/runner.h"
#include "tests/gpusim/probe.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

constexpr int64_t kSteps = 20;

struct Model {
  std::string name;
  Program (*build)();
  NamedArrays (*draw)(Random&);
  double tolerance;
};

void PrintTo(const Model& model, std::ostream* stream) { *stream << model.name; }

// Adam divides by the gradient's size, so it magnifies the rounding of a gradient that is near 0.
std::vector<Model> Models() {
  return {{"Mlp", [] { return examples::Mlp(); }, [](Random& r) { return examples::MlpBatch(r); },
           1e-3},
          {"Equalizer", [] { return examples::Equalizer(); },
           [](Random& r) { return examples::EqualizerBatch(r); }, 1e-4},
          {"Regression", [] { return examples::Regression(); },
           [](Random& r) { return examples::RegressionBatch(r); }, 1e-12}};
}

// The state after some steps, and each step's loss.
absl::StatusOr<NamedArrays> Train(const Model& model, Engine engine, int64_t steps,
                                  const RunOptions& options = {}) {
  ARGAND_ASSIGN_OR_RETURN(const auto runner, Runner::Create(engine, model.build(), options));
  Random random(1);
  NamedArrays results;
  for (int64_t step = 1; step <= steps; ++step) {
    ARGAND_ASSIGN_OR_RETURN(const NamedArrays outputs, runner->Run(model.draw(random)));
    results[absl::StrCat("loss ", step)] = outputs.at("loss");
  }
  ARGAND_ASSIGN_OR_RETURN(NamedArrays state, runner->ReadState());
  results.merge(state);
  return results;
}

absl::StatusOr<Artifact> CompileFor(DeviceKind target, const Program& program) {
  return Compile(program, {.target = target});
}

constexpr std::array kTargets = {DeviceKind::kCpu, DeviceKind::kCuda};

class ModelTest : public testing::TestWithParam<Model> {};

INSTANTIATE_TEST_SUITE_P(, ModelTest, testing::ValuesIn(Models()),
                         testing::PrintToStringParamName());

TEST_P(ModelTest, TwentyStepsAgreeWithTheInterpreter) {
  ASSERT_OK_AND_ASSIGN(const NamedArrays expected, Train(GetParam(), Engine::kInterpreter, kSteps));
  for (Engine engine : CompiledEngines()) {
    SCOPED_TRACE(engine);
    ASSERT_OK_AND_ASSIGN(const NamedArrays actual, Train(GetParam(), engine, kSteps));
    EXPECT_TRUE(Agree(actual, expected, GetParam().tolerance));
    for (const Variable& parameter : GetParam().build().parameters()) {
      EXPECT_EQ(actual.at(parameter.name() + ".step"), Array::Scalar(kSteps));
    }
  }
}

TEST_P(ModelTest, NodesOneByOneGiveTheSameBits) {
  NoteTolerance(GetParam().tolerance);
  for (Engine engine : CompiledEngines()) {
    ASSERT_OK_AND_ASSIGN(const NamedArrays graph, Train(GetParam(), engine, 2));
    ASSERT_OK_AND_ASSIGN(const NamedArrays apart,
                         Train(GetParam(), engine, 2, {.use_graph = false}));
    EXPECT_TRUE(graph == apart) << engine;
  }
}

// It has no tolerance for a recorded case, since it does not compare with the interpreter.
TEST_P(ModelTest, EveryThreadCountGivesTheSameBits) {
  ASSERT_OK_AND_ASSIGN(const NamedArrays alone, Train(GetParam(), Engine::kCpu, kSteps,
                                                      {.threads = 1, .joins_bundle = false}));
  for (int threads : {2, 5}) {
    ASSERT_OK_AND_ASSIGN(
        const NamedArrays shared,
        Train(GetParam(), Engine::kCpu, kSteps, {.threads = threads, .joins_bundle = false}));
    EXPECT_TRUE(shared == alone) << threads << " threads";
  }
}

TEST_P(ModelTest, CompilesToTheSameBytesTwice) {
  for (DeviceKind target : kTargets) {
    ASSERT_OK_AND_ASSIGN(const Artifact first, CompileFor(target, GetParam().build()));
    ASSERT_OK_AND_ASSIGN(const Artifact second, CompileFor(target, GetParam().build()));
    ASSERT_OK_AND_ASSIGN(const std::string bytes, first.ToBytes());
    EXPECT_TRUE(bytes == second.ToBytes().value()) << NameOf(target);
  }
}

TEST_P(ModelTest, OneKernelMakesEveryAdamUpdate) {
  const Program program = GetParam().build();
  for (DeviceKind target : kTargets) {
    ASSERT_OK_AND_ASSIGN(const Artifact artifact, CompileFor(target, program));
    const schema::EntryT& train = *artifact.program().entries.front();
    std::vector<size_t> states_written;
    for (const auto& node : train.nodes) {
      const size_t count = std::ranges::count_if(node->operands, [&](const schema::Operand& o) {
        return o.written() && o.space() == schema::Space::Named &&
               train.buffers[o.buffer()]->role == schema::Role::State;
      });
      if (count > 0) states_written.push_back(count);
    }
    // Each parameter, its two moments and its step.
    EXPECT_THAT(states_written, testing::ElementsAre(4 * program.parameters().size()));
  }
}

TEST(FusionTest, CrossEntropyWithItsGradientIsAtMostTwoKernels) {
  for (const Shape& shape : std::vector<Shape>{{64, 10}, {256, 1000}}) {
    Program program;
    const Tensor logits = program.Input("logits", kF32, shape);
    const Tensor loss = CrossEntropy(logits, program.Input("labels", kI64, {shape[0]}));
    program.AddEntry("step", {{"loss", loss}, {"gradient", Grad(loss, logits)}});
    for (DeviceKind target : kTargets) {
      ASSERT_OK_AND_ASSIGN(const Artifact artifact, CompileFor(target, program));
      EXPECT_LE(artifact.signature().entries.front().node_count, 2)
          << NameOf(target) << ", " << shape[1] << " classes";
    }
  }
}

class StandInTest : public testing::Test {
 protected:
  void SetUp() override {
    if (probe == nullptr) GTEST_SKIP() << "only the stand-in driver counts its calls";
  }

  gpusim::Probe* const probe = gpusim::Probe::Find();
};

TEST_F(StandInTest, TheMlpReplaysAsOneLaunchOfASmallGraph) {
  ASSERT_OK_AND_ASSIGN(const Device device, Device::Open({.kind = DeviceKind::kCuda}));
  ASSERT_OK_AND_ASSIGN(const Artifact artifact,
                       Compile(examples::Mlp(), CompileOptions::For(device)));
  ASSERT_OK_AND_ASSIGN(Step step, Step::Create(artifact, State(device)));
  Random random(1);
  for (const auto& [name, value] : examples::MlpBatch(random)) {
    ASSERT_OK(step.SetInput(name, value));
  }
  ASSERT_OK(step.Prepare());
  EXPECT_THAT(probe->Count().graph_nodes, testing::AllOf(testing::Gt(0), testing::Le(24)));

  const gpusim::Counters before = probe->Count();
  ASSERT_OK(step.Replay());
  ASSERT_OK(step.Replay());
  const gpusim::Counters after = probe->Count();
  EXPECT_EQ(after.graph_launches, before.graph_launches + 2);
  EXPECT_EQ(after.kernel_launches, before.kernel_launches);
  EXPECT_EQ(after.captures, before.captures);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_EQ(after.synchronizations, before.synchronizations);
  EXPECT_EQ(after.copies, before.copies);
  EXPECT_OK(step.Synchronize());
}

TEST_F(StandInTest, LargeProductsReachTheCublasRoutineOfTheirDType) {
  for (const auto& [dtype, letter] :
       std::map<DType, std::string>{{kF32, "S"}, {kF64, "D"}, {kC64, "C"}, {kC128, "Z"}}) {
    const int64_t side = IsComplex(dtype) ? 192 : 320, rows = (13 << 10) / ByteSize(dtype);
    for (const auto& [routine, left, right] :
         {std::tuple{"gemm", Shape{side, side}, Shape{side, side}},
          std::tuple{"gemv", Shape{rows, 256}, Shape{256}}}) {
      Program program;
      const Tensor a = program.Input("a", dtype, left), b = program.Input("b", dtype, right);
      program.AddEntry("step", {{"product", Matmul(a, b)}});
      const NamedArrays inputs = {{"a", GridValues(dtype, left, 1)},
                                  {"b", GridValues(dtype, right, 2)}};
      const std::string name = absl::StrCat("cublas", letter, routine);
      const int64_t before = probe->LibraryCalls(name);
      ASSERT_OK_AND_ASSIGN(const NamedArrays actual, RunOnce(Engine::kCuda, program, inputs));
      EXPECT_GT(probe->LibraryCalls(name), before) << name;
      ASSERT_OK_AND_ASSIGN(const NamedArrays expected, RunOnce(Engine::kCpu, program, inputs));
      EXPECT_TRUE(Agree(actual, expected, 0)) << name;
    }
  }
}

}  // namespace
}  // namespace argand::conformance
