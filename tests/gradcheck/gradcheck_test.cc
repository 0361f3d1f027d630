#include "argand/gradcheck.h"

#include "gmock/gmock.h"

#include "frontend/frontend.h"

namespace argand {
namespace {

using testing::HasSubstr;
using testing::Not;
using Tensors = std::vector<Tensor>;
using Rule = std::function<Tensor(const Tensor& x, const Tensor& g)>;

// What gradcheck says of x² with this rule.
std::string CheckSquare(const Rule& rule, const Array& at, int64_t order = 1) {
  const auto square = [&](const Tensors& x) {
    return CustomGradient(x[0] * x[0], x[0], [&](auto&, auto& g) { return rule(x[0], g); });
  };
  return std::string(Gradcheck(square, {at}, {.order = order}).message());
}

std::string Message(const Program& program, const GradcheckOptions& options = {}) {
  return std::string(Gradcheck(program, options).message());
}

TEST(GradcheckTest, RefusesWhatCannotFitInMemory) {
  const auto outer = [](const Tensors& x) { return Sum(Sin(Reshape(x[0], {1 << 20, 1}) * x[0])); };
  const absl::Status status = Gradcheck(outer, {Array(DType::kF32, {1 << 20})});
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("f64[1048576,1048576], of 8.0 TiB"));
}

TEST(GradcheckTest, AcceptsEachPairOfDomainsInNarrowDTypes) {
  const Array real = *Array::Of<float>({2}, {0.5, -1}).ConvertTo(DType::kBF16);
  const Array complex = Array::Of<C64>({2}, {{1, 2}, {-0.5, 0.25}});
  for (const Array& x : {real, complex}) {
    const auto to_real = [](const Tensors& v) { return Abs(Sin(v[0]) + 2); };
    const auto to_complex = [](const Tensors& v) { return Exp(Conj(v[0]) * C128(1, 2)) * v[0]; };
    EXPECT_EQ(Gradcheck(to_real, {x, x}, {.order = 3}), absl::OkStatus());
    EXPECT_EQ(Gradcheck(to_complex, {x}, {.order = 3}), absl::OkStatus());
  }
}

TEST(GradcheckTest, RejectsAMissingConjugate) {
  const Array z = Array::Of<C64>({1, 1}, {{1, 2}});
  EXPECT_EQ(CheckSquare([](auto& x, auto& g) { return g * Conj(2 * x); }, z, 2), "");
  EXPECT_EQ(CheckSquare([](auto& x, auto& g) { return g * 2 * x; }, z),
            "function: order 1: the gradient of the real part of 'y' by input 'x0', element [0,0], "
            "is 2+4i, but finite differences give 2-4i; the two differ by a conjugate");
  EXPECT_THAT(CheckSquare([](auto& x, auto& g) { return Conj(g * 2 * x); }, z),
              HasSubstr("the imaginary part of 'y'"));
  EXPECT_THAT(CheckSquare([](auto& x, auto& g) { return g * Conj(3 * x); }, z),
              testing::AllOf(HasSubstr("is 3-6i"), Not(HasSubstr("conjugate"))));
}

TEST(GradcheckTest, NamesTheWrongElement) {
  const Array x = Array::Of<double>({2, 2}, {1, 2, -3, 4});
  EXPECT_THAT(CheckSquare([](auto& v, auto& g) { return g * 2 * Abs(v); }, x),
              HasSubstr("a weighted sum of 'y' by input 'x0', element [1,0]"));
}

TEST(GradcheckTest, RejectsAGradientThatIsNaN) {
  EXPECT_THAT(CheckSquare([](auto& x, auto& g) { return g * Sqrt(-x); }, Array::Scalar(1.0)),
              HasSubstr("nan, but finite differences give 2"));
}

TEST(GradcheckTest, SomeFaultsShowOnlyAtTheSecondOrder) {
  const Rule frozen = [](auto& x, auto& g) { return g * 2 * StopGradient(x); };
  EXPECT_EQ(CheckSquare(frozen, Array::Scalar(3.0)), "");
  EXPECT_THAT(CheckSquare(frozen, Array::Scalar(3.0), 2),
              HasSubstr("order 2: the gradient of (the gradient of 'y' by input 'x0') by input"));
}

TEST(GradcheckTest, FindsValidLabelsAndArguments) {
  Program program;
  const Linear layer(program, "layer", 200, 2);
  const Tensor logits = layer(Log(program.Input("x", DType::kF32, {20, 200})));
  const Tensor loss = CrossEntropy(logits, program.Input("labels", DType::kI32, {20}));
  Adam(Backward(loss));
  program.AddEntry("train", {{"loss", loss}});
  EXPECT_EQ(Message(program, {.max_elements = 3}), "");
  EXPECT_THAT(Message(program, {.values = {{"x", Array(DType::kF32, {20, 200})}}}),
              HasSubstr("'loss' is not finite"));
  EXPECT_THAT(Message(program, {.values = {{"x", Array()}}}), HasSubstr("its value is f32[0]"));
  EXPECT_THAT(Message(program, {.values = {{"z", Array()}}}), HasSubstr("no input or state 'z'"));
  EXPECT_THAT(Message(program, {.order = 0}), HasSubstr("the order must be"));
}

TEST(GradcheckTest, CheckingNothingIsAnError) {
  Program program;
  program.AddEntry("f", {{"y", program.Input("x", DType::kF32, {2}) > 0}});
  EXPECT_THAT(Message(program), HasSubstr("nothing to check"));
}

}  // namespace
}  // namespace argand
