// What must change from one replay to the next, and what must not. The values are worked by hand.
#include <cmath>

#include "tests/conformance/runner.h"
#include "tests/gpusim/probe.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

class ReplayTest : public testing::TestWithParam<Engine> {
 protected:
  // A parameter that starts at 0, whose gradient is the input "g" + name.
  Gradients Driven(DType dtype, const std::string& name = "p", std::optional<DType> given = {}) {
    return {{program.Parameter(name, dtype, {}, Zeros()),
             program.Input("g" + name, given.value_or(dtype), {})}};
  }

  void Start(const NamedTensors& outputs = {}) {
    program.AddEntry("train", outputs);
    const DeviceKind kind = GetParam() == Engine::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu;
    state.emplace(Device::Open({.kind = kind}).value());
    artifact = Compile(program, {.target = kind}).value();
    step = Step::Create(*artifact, *state, {.entry = "train"}).value();
    ASSERT_OK(step->Prepare());
  }

  // Queues a replay for each gradient, and waits for none.
  template <typename T = float>
  void Feed(const std::vector<T>& gradients) {
    for (const T gradient : gradients) {
      ASSERT_OK(step->SetInput("gp", Array::Scalar(gradient)));
      ASSERT_OK(step->Replay());
    }
  }

  C128 Value(const std::string& name, int64_t index = 0) {
    return state->Read(name).value().at(index);
  }
  double Error(const std::string& name, C128 expected) { return std::abs(Value(name) - expected); }

  Program program;
  std::optional<Artifact> artifact;
  std::optional<State> state;
  std::optional<Step> step;
};

INSTANTIATE_TEST_SUITE_P(, ReplayTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(ReplayTest, AdamUnderSteadyAndTurningGradients) {
  Adam(Driven(kF32), {.lr = 0.1, .eps = 0});
  Start();
  const NamedArrays fresh = state->ReadAll().value();
  EXPECT_EQ(Value("p"), 0.0);
  EXPECT_EQ(Value("p.step"), 0.0);
  Feed({1, 1, 1});
  EXPECT_LT(Error("p", -0.3), 1e-6);
  ASSERT_OK(state->WriteAll(fresh));
  Feed({1, -1});
  EXPECT_LT(Error("p", -0.0947368), 1e-6);
}

TEST_P(ReplayTest, ComplexAdamHasAMomentForEachPartOrEachNumber) {
  const Gradients gradients = Driven(kC64);
  Adam(gradients, {.lr = 0.1, .eps = 0});
  Adam({{program.Parameter("q", kC64, {}, Zeros()), gradients[0].gradient}},
       {.lr = 0.1, .eps = 0, .complex_moments = ComplexMoments::kPerNumber});
  Start();
  Feed<C64>({{3, 4}});
  EXPECT_LT(Error("p", {-0.1, -0.1}), 1e-7);
  EXPECT_LT(Error("q", {-0.06, -0.08}), 1e-7);
}

TEST_P(ReplayTest, StepCountsPastWhatFloatsHold) {
  const Gradients narrow = Driven(kF32, "p", kBF16);
  Adam(narrow, {.eps = 0});
  Adam({{program.Parameter("q", kF32, {}, Zeros()), Convert(narrow[0].gradient, kF32)}},
       {.eps = 0});
  Start();
  Feed(std::vector(300, BFloat16(1)));
  EXPECT_LT(Error("p", -0.3), 1e-5);
  EXPECT_LT(Error("q", -0.3), 1e-5);
  ASSERT_OK(state->Write("p.step", Array::Scalar<int64_t>(1 << 24)));
  Feed(std::vector(2, BFloat16(1)));
  EXPECT_EQ(Value("p.step"), 16777218.0);
}

TEST_P(ReplayTest, MasterWeightsKeepWhatBFloat16Drops) {
  const Gradients gradients = Driven(kBF16);
  Sgd(gradients, {.lr = 0x1p-12, .master_weights = true});
  Sgd({{program.Parameter("q", kBF16, {}, Filled(1)), gradients[0].gradient}}, {.lr = 0x1p-12});
  Start();
  ASSERT_OK(state->Write("p", Array::Scalar(BFloat16(1))));
  Feed(std::vector(64, BFloat16(1)));
  EXPECT_EQ(Value("p"), 1 - 0x1p-6);
  EXPECT_EQ(Value("q"), 1.0);
}

TEST_P(ReplayTest, SettingsChangeBetweenQueuedReplaysWithNoNewCapture) {
  Sgd(Driven(kF32));
  Start();
  gpusim::Probe* probe = gpusim::Probe::Find();
  if (probe != nullptr) probe->Reset();
  for (double lr : {0.5, 0.25, 0.125}) {
    ASSERT_OK(state->Write("sgd.lr", Array::Scalar(lr)));
    Feed({1});
  }
  if (probe != nullptr) EXPECT_EQ(probe->Count().captures + probe->Count().synchronizations, 0);
  EXPECT_EQ(Value("p"), -0.875);
  ASSERT_OK(state->Write("sgd.weight_decay", Array::Scalar(4.0)));
  Feed({0});
  EXPECT_EQ(Value("p"), -0.4375);
}

TEST_P(ReplayTest, LossesStayAsTheyWereRead) {
  const Variable p = program.Parameter("p", Array::Scalar(1.0F));
  const Tensor loss = p * p;
  Sgd(Backward(loss), {.lr = 0.25});
  Start({{"loss", loss}});
  std::vector<Array> losses;
  for (int i = 0; i < 3; ++i) {
    ASSERT_OK(step->Replay());
    losses.push_back(step->ReadOutput("loss").value());
  }
  EXPECT_EQ(losses,
            (std::vector{Array::Scalar(1.0F), Array::Scalar(0.25F), Array::Scalar(0.0625F)}));
}

TEST_P(ReplayTest, SchedulesFollowTheStep) {
  const Gradients gradients = Driven(kF64);
  Sgd(gradients, {.lr = 1, .schedule = WarmUp(2, CosineDecay(3))});
  Sgd({{program.Parameter("q", kF64, {}, Zeros()), gradients[0].gradient}},
      {.lr = 1, .schedule = StepDecay(3, 0.5)});
  Start();
  Feed(std::vector(7, 1.0));
  EXPECT_LT(Error("p", -(0.5 + 1 + 1 + 0.75 + 0.25 + 0 + 0)), 1e-15);
  EXPECT_EQ(Value("q"), -(3 + 1.5 + 0.25));
}

TEST_P(ReplayTest, ClippingByNormAndByValue) {
  const Gradients gradients = {
      {program.Parameter("a", kF32, {}, Zeros()), program.Input("gp", kF32, {})},
      {program.Parameter("b", kC64, {}, Zeros()), program.Full(kC64, {}, C128(0, 4))}};
  const Gradients by_norm = ClipByNorm(gradients, program.Hyperparameter("limit", 1));
  const Gradients by_value =
      ClipByValue({{gradients[1].parameter, Complex(-gradients[0].gradient, 1)}}, 2);
  Sgd(by_norm, {.lr = 1});
  Start({{"clipped", by_value[0].gradient}});
  Feed({3});
  EXPECT_LT(Error("a", -0.6), 1e-6);
  EXPECT_LT(Error("b", {0, -0.8}), 1e-6);
  EXPECT_EQ(step->ReadOutput("clipped")->at(0), C128(-2, 1));
  ASSERT_OK(state->Write("limit", Array::Scalar(10.0)));
  Feed({3});
  EXPECT_LT(Error("a", -3.6), 1e-6);
}

TEST_P(ReplayTest, AccumulatedGradientsStepWithTheirMean) {
  Accumulate(Driven(kF32), 3, [](const Gradients& mean) { Sgd(mean, {.lr = 1}); });
  Start();
  Feed({1, 2});
  EXPECT_EQ(Value("p"), 0.0);
  Feed({6, 1, 1, 1, 100});
  EXPECT_EQ(Value("p"), -4.0);
  EXPECT_EQ(Value("p.step"), 2.0);
}

TEST_P(ReplayTest, ASkippedStepLeavesAllButTheRandomStream) {
  const BatchNorm norm(program, "norm", 2);
  const Tensor x = Dropout(program.Constant(GridValues(kF32, {9, 2}, 1)), 0.5);
  const Gradients gradients = Backward(Sum(norm(x, true) * x) * program.Input("gp", kF32, {}));
  AdamW(gradients);
  SkipUnless(AllFinite(gradients));
  Start();
  Feed({1});
  NamedArrays before = state->ReadAll().value();
  Feed({HUGE_VALF, NAN});
  before["random.draws"] = Array::Scalar<int64_t>(3);
  EXPECT_TRUE(state->ReadAll().value() == before);
  Feed({1});
  EXPECT_EQ(Value("norm.weight.step"), 2.0);
  EXPECT_EQ(Value("norm.num_batches_tracked"), 2.0);
}

TEST_P(ReplayTest, BatchNormKeepsStatisticsThatEvaluationUses) {
  const BatchNorm norm(program, "norm", 1, {.momentum = 0.5, .eps = 0});
  const Tensor x = program.Constant(Array::Of<float>({2, 1, 2}, {0, 0, 6, 6}));
  program.AddEntry("evaluate", {{"y", norm(x, false)}});
  Start({{"y", norm(x, true)}});
  ASSERT_OK(step->Replay());
  EXPECT_EQ(step->ReadOutput("y").value(), Array::Of<float>({2, 1, 2}, {-1, -1, 1, 1}));
  EXPECT_LT(Error("norm.running_var", (1 + 12) / 2.0), 1e-6);
  ASSERT_OK_AND_ASSIGN(Step evaluate, Step::Create(*artifact, *state, {.entry = "evaluate"}));
  ASSERT_OK(evaluate.Replay());
  EXPECT_NEAR(evaluate.ReadOutput("y")->at(3).real(), (6 - 1.5) / std::sqrt(6.5), 1e-6);
}

TEST_P(ReplayTest, AParameterWithNoGradientIsNotDecayed) {
  const Variable used = program.Parameter("used", Array::Scalar(1.0F));
  const Variable idle = program.Parameter("idle", Array::Scalar(1.0F));
  AdamW(Backward(used * StopGradient(idle)), {.lr = 0.5, .eps = 0, .weight_decay = 1});
  Start();
  ASSERT_OK(step->Replay());
  EXPECT_LT(Error("used", 0), 1e-6);
  EXPECT_EQ(Value("idle"), 1.0);
}

TEST_P(ReplayTest, AUsersOwnOptimizerIsAFewLines) {
  for (const auto& [p, g] : Driven(kF32)) {
    const Variable trend = p.Slot("trend", p.dtype(), p.shape());
    trend.Assign(0.5 * trend + g);
    p.Assign(p - program.Hyperparameter("lr", 2) * Sign(trend));
  }
  Start();
  Feed({8, -1, -1, -1});
  EXPECT_EQ(Value("p"), -2.0 - 2 - 2 + 2);
}

TEST_P(ReplayTest, DropoutDrawsNewMasksAndFollowsTheSeed) {
  Start({{"y", Dropout(program.Full(kF32, {64}, 1), 0.5)}});
  const NamedArrays fresh = state->ReadAll().value();
  const auto next = [&] { return step->Replay().ok() ? step->ReadOutput("y").value() : Array(); };
  const Array first = next(), second = next();
  EXPECT_NE(first, second);
  ASSERT_OK(state->WriteAll(fresh));
  EXPECT_EQ(next(), first);
  EXPECT_EQ(next(), second);
  ASSERT_OK(state->WriteAll(
      {{"random.draws", Array::Scalar<int64_t>(0)}, {"random.seed", Array::Scalar<int64_t>(1)}}));
  EXPECT_NE(next(), first);
}

TEST_P(ReplayTest, StateAddsItsOwnReverse) {
  const Variable x = program.Buffer("x", Array::Of<float>({4}, {1, 2, 4, 8}));
  x.Assign(x + Reverse(x, 0));
  Start();
  ASSERT_OK(step->Replay());
  EXPECT_EQ(state->Read("x").value(), Array::Of<float>({4}, {9, 6, 6, 9}));
}

}  // namespace
}  // namespace argand::conformance
