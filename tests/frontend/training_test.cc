#include "tests/frontend/interpret.h"

namespace argand {
namespace {

class TrainingTest : public FrontendTest {
 protected:
  // A parameter "p" that starts at 0, whose gradient is the input "g".
  Gradients Driven(DType dtype, DType gradient_dtype) {
    return {{program.Parameter("p", dtype, {}, Zeros()), program.Input("g", gradient_dtype, {})}};
  }

  void Finish() {
    program.AddEntry("train", {});
    ASSERT_OK_AND_ASSIGN(module, Load(program));
  }

  template <typename T>
  void Feed(const std::vector<T>& gradients) {
    for (const T gradient : gradients) ASSERT_OK(module.Run({{"g", Array::Scalar(gradient)}}));
  }

  Array& State(const std::string& name) { return module.state().at(name); }

  ir::TestModule module;
};

TEST_F(TrainingTest, AdamTakesWholeStepsUnderASteadyGradient) {
  Adam(Driven(DType::kF32, DType::kF32), {.lr = 0.1, .eps = 0});
  Finish();
  Feed<float>({1, 1, 1});
  EXPECT_TRUE(Holds(State("p"), "f32[]", {-0.3}));
  EXPECT_TRUE(Holds(State("p.step"), "i64[]", {3}));
}

TEST_F(TrainingTest, AdamRemembersItsFirstMoment) {
  Adam(Driven(DType::kF64, DType::kF64), {.lr = 0.1, .eps = 0});
  Finish();
  Feed<double>({1, -1});
  EXPECT_TRUE(Holds(State("p"), "f64[]", {-0.1 + 0.1 / 19}, 1e-14));
}

TEST_F(TrainingTest, ComplexAdamTreatsThePartsApart) {
  Adam(Driven(DType::kC64, DType::kC64), {.lr = 0.1, .eps = 0});
  Finish();
  Feed<C64>({{3, 4}});
  EXPECT_TRUE(Holds(State("p"), "c64[]", {{-0.1, -0.1}}));
  EXPECT_TRUE(Holds(State("p.exp_avg_sq"), "c64[]", {{0.009, 0.016}}));
}

TEST_F(TrainingTest, AdamCountsPast256WithBFloat16Gradients) {
  Adam(Driven(DType::kF32, DType::kBF16), {.lr = 0.001, .eps = 0});
  Finish();
  Feed(std::vector(300, BFloat16(1)));
  EXPECT_TRUE(Holds(State("p"), "f32[]", {-0.3}, 1e-5));
}

TEST_F(TrainingTest, AdamCountsPastTheIntegersOfAFloat) {
  Adam(Driven(DType::kF32, DType::kF32));
  Finish();
  State("p.step") = Array::Scalar<int64_t>(1 << 24);
  Feed<float>({1, 1});
  EXPECT_TRUE(Holds(State("p.step"), "i64[]", {16777218}));
}

TEST_F(TrainingTest, AdamsSettingsAreState) {
  Adam(Driven(DType::kF64, DType::kF64));
  Finish();
  State("adam.lr") = Array::Scalar(6.0);
  State("adam.beta1") = Array::Scalar(0.5);
  State("adam.beta2") = Array::Scalar(0.75);
  State("adam.eps") = Array::Scalar(1.0);
  Feed<double>({2});
  EXPECT_TRUE(Holds(State("p"), "f64[]", {-6.0 * 2 / (2 + 1)}));
  EXPECT_TRUE(Holds(State("p.exp_avg"), "f64[]", {1}));
  EXPECT_TRUE(Holds(State("p.exp_avg_sq"), "f64[]", {1}));
}

TEST_F(TrainingTest, TheLearningRateChangesBetweenSteps) {
  Sgd(Driven(DType::kF32, DType::kF32));
  Finish();
  for (const double lr : {0.5, 0.25, 0.125}) {
    State("sgd.lr") = Array::Scalar(lr);
    Feed<float>({1});
  }
  EXPECT_TRUE(Holds(State("p"), "f32[]", {-0.875}, 0));
}

TEST_F(TrainingTest, AWeightUsedTwiceIsUpdatedOnce) {
  const Variable w = program.Parameter("w", Array::Scalar(3.0F));
  Sgd(Backward(w * w + w * w, {w, w}), {.lr = 1});
  Finish();
  ASSERT_OK(module.Run());
  EXPECT_TRUE(Holds(State("w"), "f32[]", {3 - 12}));
}

TEST_F(TrainingTest, ParametersThatGetNoGradientAreLeftOut) {
  const auto parameter = [&](const char* name) { return program.Parameter(name, DType::kF32, {}); };
  parameter("unused");
  const Gradients gradients =
      Backward(parameter("used") * StopGradient(parameter("held")) * (parameter("compared") > 0));
  ASSERT_EQ(gradients.size(), 1);
  EXPECT_EQ(gradients[0].parameter.name(), "used");
}

TEST_F(TrainingTest, GroupsHaveTheirOwnSettings) {
  const Variable a = program.Parameter("a", Array::Scalar(0.0));
  const Variable b = program.Parameter("b", Array::Scalar(0.0));
  const Gradients gradients = Backward(a + b);
  Sgd({gradients[0]}, {.lr = 1, .name = "body"});
  Sgd({gradients[1]}, {.lr = 2, .name = "head"});
  Finish();
  ASSERT_OK(module.Run());
  EXPECT_TRUE(Holds(State("a"), "f64[]", {-1}));
  EXPECT_TRUE(Holds(State("b"), "f64[]", {-2}));
}

TEST_F(TrainingTest, TwoEntryPointsShareAnOptimizersState) {
  const Variable p = program.Parameter("p", Array::Scalar(0.0));
  for (const char* entry : {"full", "short"}) {
    Adam(Backward(p), {.lr = 0.1});
    program.AddEntry(entry, {});
  }
  ASSERT_OK_AND_ASSIGN(module, Load(program));
  ASSERT_OK(module.Run({}, "full"));
  ASSERT_OK(module.Run({}, "short"));
  EXPECT_TRUE(Holds(State("p"), "f64[]", {-0.2}));
  EXPECT_TRUE(Holds(State("p.step"), "i64[]", {2}));
}

TEST_F(TrainingTest, AUsersOwnOptimizerIsAFewLines) {
  const Tensor lr = program.Hyperparameter("lr", 0.5);
  for (const auto& [p, g] : Driven(DType::kF32, DType::kF32)) {
    const Variable velocity = p.Slot("velocity", p.dtype(), p.shape());
    velocity.Assign(0.9 * velocity + g);
    p.Assign(p - lr * velocity);
  }
  Finish();
  Feed<float>({1, 1});
  EXPECT_TRUE(Holds(State("p"), "f32[]", {-0.5 - 0.5 * 1.9}));
}

TEST_F(TrainingTest, ABadLabelFailsTheStepAndChangesNothing) {
  const Tensor logits = Linear(program, "fc", 1, 3)(Given({1, 1}, {1}));
  Adam(Backward(CrossEntropy(logits, program.Input("labels", DType::kI64, {1}))));
  Finish();
  const NamedArrays before = module.state();
  EXPECT_THAT(module.Run({{"labels", Array::Of<int64_t>({1}, {3})}}),
              FailsWith("cross_entropy: label 3 is outside [0, 3)"));
  EXPECT_EQ(module.state(), before);
}

}  // namespace
}  // namespace argand
