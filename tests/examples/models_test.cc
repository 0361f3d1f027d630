#include "examples/models.h"

#include "tests/frontend/interpret.h"

namespace argand::examples {
namespace {

using DrawBatch = NamedArrays (*)(Random&, int64_t);

// The loss at each step.
absl::StatusOr<Array> Train(ir::TestModule& module, DrawBatch draw, int64_t batch, int64_t steps) {
  Random random(1);
  std::vector<double> losses;
  for (int64_t step = 0; step < steps; ++step) {
    ARGAND_ASSIGN_OR_RETURN(auto outputs, module.Run(draw(random, batch), "train"));
    losses.push_back(outputs.at("loss").at(0).real());
  }
  return Array::Of({steps}, losses);
}

// The expected losses are those of the same models in PyTorch, under torch.optim.Adam, given the
// same initial values and batches.

TEST(ModelsTest, TheMlpFollowsPyTorch) {
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(Mlp(4, 4)));
  EXPECT_TRUE(Holds(Train(module, MlpBatch, 4, 4), "f64[4]",
                    {2.2923648, 2.1976075, 2.3903480, 2.2504539}, 1e-5));
  const Array images = *Random(1).Normal(DType::kF32, {4, 784}, 10).ConvertTo(DType::kF32);
  ASSERT_OK_AND_ASSIGN(auto outputs, module.Run({{"images", images}}, "evaluate"));
  EXPECT_TRUE(Holds(outputs.at("predictions"), "i64[4]", {0, 0, 1, 7}));
  EXPECT_TRUE(Holds(module.state().at("fc1.weight.step"), "i64[]", {4}));
}

TEST(ModelsTest, TheEqualizerFollowsPyTorch) {
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(Equalizer(16)));
  EXPECT_TRUE(Holds(Train(module, EqualizerBatch, 16, 6), "f64[6]",
                    {1.3816731, 1.1044888, 1.6740817, 1.5592399, 1.0872296, 1.1646893}, 1e-5));
}

TEST(ModelsTest, TheRegressionFollowsPyTorch) {
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(Regression(8)));
  EXPECT_TRUE(Holds(
      Train(module, RegressionBatch, 8, 5), "f64[5]",
      {2.38584646996985, 9.64991394565754, 8.64672321412871, 4.05085647147770, 7.86988095340479},
      1e-12));
}

TEST(ModelsTest, TheEqualizerLearnsTheChannel) {
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(Equalizer(32)));
  ASSERT_OK_AND_ASSIGN(const Array losses, Train(module, EqualizerBatch, 32, 150));
  EXPECT_LT(losses.values<double>().back(), losses.values<double>().front() / 10);
}

TEST(ModelsTest, TheRegressionFindsTheLine) {
  ASSERT_OK_AND_ASSIGN(ir::TestModule module, Load(Regression()));
  ASSERT_OK(Train(module, RegressionBatch, 32, 200));
  EXPECT_TRUE(Holds(module.state().at("line.weight"), "f64[1,5]", {0.2, 0.4, 0.6, 0.8, 1}, 0.01));
  EXPECT_TRUE(Holds(module.state().at("line.bias"), "f64[1]", {-1}, 0.01));
}

}  // namespace
}  // namespace argand::examples
