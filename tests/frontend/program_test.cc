#include "support/file.h"
#include "tests/frontend/interpret.h"
#include "tests/support/scratch_directory.h"

namespace argand {
namespace {

using ProgramTest = FrontendTest;
using testing::HasSubstr;
using testing::Not;

TEST_F(ProgramTest, EntryPointsShareStateAndTakeOnlyWhatTheyNeed) {
  const Variable total = program.Buffer("total", Array::Scalar(1.0F));
  total.Assign(total + Sum(program.Input("x", DType::kF32, {2})));
  program.AddEntry("add", {});
  program.AddEntry("scale", {{"y", total * program.Input("x", DType::kF32, {})}});

  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(program));
  ASSERT_OK(module.Run({{"x", Array::Of<float>({2}, {2, 3})}}, "add"));
  ASSERT_OK_AND_ASSIGN(auto outputs, module.Run({{"x", Array::Scalar(10.0F)}}, "scale"));
  EXPECT_TRUE(Holds(outputs.at("y"), "f32[]", {60}));
  EXPECT_TRUE(Holds(module.state().at("total"), "f32[]", {6}));
}

TEST_F(ProgramTest, ATensorKeepsTheValueThatItsVariableHad) {
  const Variable a = program.Buffer("a", Array::Of<float>({2}, {1, 2}));
  const Tensor before = a;
  a.Assign(5);
  a.Assign(a * before);
  EXPECT_TRUE(Holds(Concat({before, a, Grad(Sum(a), before)}, 0), "f32[6]", {1, 2, 5, 10, 0, 0}));
}

TEST_F(ProgramTest, StateWithNoInitialValueComesAtLoad) {
  program.AddEntry("twice", {{"y", 2 * program.Parameter("w", DType::kF32, {})}});
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(program));
  EXPECT_TRUE(module.state().empty());
  module.state()["w"] = Array::Scalar(4.0F);
  ASSERT_OK_AND_ASSIGN(auto outputs, module.Run());
  EXPECT_TRUE(Holds(outputs.at("y"), "f32[]", {8}));
}

TEST_F(ProgramTest, InitialValuesFollowTheSeedAndTheName) {
  const auto drawn = [](uint64_t seed, const std::string& name) {
    return *Evaluate(Program({.seed = seed}).Parameter(name, DType::kF32, {4}, Normal(1)));
  };
  EXPECT_EQ(drawn(1, "a"), drawn(1, "a"));
  EXPECT_NE(drawn(1, "a"), drawn(2, "a"));
  EXPECT_NE(drawn(1, "a"), drawn(1, "b"));
}

TEST_F(ProgramTest, InitializersHavePyTorchsDistributions) {
  const Tensor weight = Linear(program, "fc", 100, 50, {.dtype = DType::kC64}).weight();
  EXPECT_TRUE(Holds(Min(Real(weight)), "f32[]", {-0.1}, 1e-3));
  EXPECT_TRUE(Holds(Max(Imag(weight)), "f32[]", {0.1}, 1e-3));
  const Tensor z = program.Parameter("z", DType::kC64, {5000}, Normal(2));
  EXPECT_TRUE(Holds(Mean(z * Conj(z)), "c64[]", {4}, 0.2));
  EXPECT_TRUE(Holds(Mean(z), "c64[]", {0}, 0.1));
}

TEST_F(ProgramTest, OpsCarryTheCallersLine) {
  const Tensor x = program.Input("x", DType::kF32, {2, 3});
  const int line = __LINE__ + 1;
  const Tensor loss = Sum(Softmax(Linear(program, "fc", 3, 4)(x)) * 2);
  Adam(Backward(loss));
  program.AddEntry("train", {{"loss", loss}});

  ASSERT_OK_AND_ASSIGN(const std::string text, program.ToMlir());
  for (const char* op : {"matmul", "exp", "mul"}) {
    EXPECT_THAT(text, testing::ContainsRegex(
                          absl::StrCat("argand\\.", op, " [^\n]*program_test.cc\":", line, ":")));
  }
  for (const char* own : {"layers.cc", "optimizers.cc", "reductions.cc", "gradients.cc", ".h\""}) {
    EXPECT_THAT(text, Not(HasSubstr(own)));
  }
}

TEST_F(ProgramTest, SavesItsTextAndNothingAfterAMistake) {
  const ScratchDirectory directory;
  program.AddEntry("one", {{"y", Given({}, {1})}});
  ASSERT_OK(program.Save(directory / "p.mlir"));
  program.AddEntry("one", {});
  EXPECT_THAT(program.Save(directory / "p.mlir"), FailsWith("the name 'one' is taken"));
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile(directory / "p.mlir"));
  ASSERT_OK_AND_ASSIGN(auto outputs, ir::InterpretText(text));
  EXPECT_TRUE(Holds(outputs.at("y"), "f32[]", {1}));
}

}  // namespace
}  // namespace argand
