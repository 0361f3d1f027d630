#include <numbers>

#include "tests/frontend/interpret.h"

namespace argand {
namespace {

using FunctionsTest = FrontendTest;
using std::numbers::ln2;
using std::numbers::pi;

constexpr C128 kI(0, 1);

TEST_F(FunctionsTest, OperatorsBroadcastAndTakeNumbersOnEitherSide) {
  const Tensor column = Given({2, 1}, {1, 2});
  const Tensor row = Given({2}, {4, 8});
  EXPECT_TRUE(Holds(10 - column * row + -row / 2, "f32[2,2]", {4, -2, 0, -10}));
  EXPECT_TRUE(Holds(column < 2, "bool[2,1]", {1, 0}));
  EXPECT_TRUE(Holds(column <= 1, "bool[2,1]", {1, 0}));
  EXPECT_TRUE(Holds(column > 1, "bool[2,1]", {0, 1}));
  EXPECT_TRUE(Holds(column >= 2, "bool[2,1]", {0, 1}));
  const Tensor bits = Given<int32_t>({}, {6});
  EXPECT_TRUE(Holds(100 * (bits & 3) + 10 * (bits | 3) + (bits ^ 3), "i32[]", {275}));
}

TEST_F(FunctionsTest, NumbersAreWeakAndRoundedOnce) {
  EXPECT_TRUE(Holds(Given<double>({1}, {1}) * 0.1, "f64[1]", {0.1}, 0));
  EXPECT_TRUE(Holds(Given({1}, {2}) * kI, "c64[1]", {2.0 * kI}));
  EXPECT_TRUE(Holds(Given<int32_t>({1}, {3}) * 0.5, "f32[1]", {1.5}));
  EXPECT_TRUE(Holds(Given<bool>({1}, {true}) ^ true, "bool[1]", {0}));
  EXPECT_TRUE(Holds(program.Full(DType::kF64, {2}, 0.1), "f64[2]", {0.1, 0.1}, 0));
}

TEST_F(FunctionsTest, EachFunctionBuildsItsOwnPrimitive) {
  const Tensor x = Given<double>({}, {0.75});
  const Tensor z = Given<C128>({}, {{3, -4}});
  const std::vector<std::pair<Tensor, double>> cases = {{Abs(z), 5},
                                                        {Sign(x), 1},
                                                        {Floor(x), 0},
                                                        {Round(x + 1), 2},
                                                        {Sqrt(x), std::sqrt(0.75)},
                                                        {Exp(x), std::exp(0.75)},
                                                        {Expm1(x), std::expm1(0.75)},
                                                        {Log(x), std::log(0.75)},
                                                        {Log1p(x), std::log(1.75)},
                                                        {Sin(x), std::sin(0.75)},
                                                        {Cos(x), std::cos(0.75)},
                                                        {Tanh(x), std::tanh(0.75)},
                                                        {Erf(x), std::erf(0.75)},
                                                        {Real(z), 3},
                                                        {Imag(Conj(z)), 4},
                                                        {Imag(Complex(x, 2)), 2},
                                                        {Pow(x, 2), 0.5625},
                                                        {Maximum(x, 1), 1},
                                                        {Minimum(x, 1), 0.75},
                                                        {Atan2(x, 0), pi / 2},
                                                        {Hypot(x, 1), 1.25},
                                                        {CopySign(x, -1), -0.75},
                                                        {Rem(x, 0.5), 0.25},
                                                        {Select(Equal(x, 0.75), x, 9), 0.75},
                                                        {Select(NotEqual(x, 0.75), x, 9), 9}};
  for (const auto& [tensor, value] : cases) EXPECT_TRUE(Holds(tensor, "f64[]", {value}, 1e-15));
  EXPECT_TRUE(Holds(Quot(Convert(x * 10, DType::kI32), 2), "i32[]", {3}));
}

TEST_F(FunctionsTest, ViewsRearrange) {
  const Tensor x = Reshape(program.Iota({6}, -1), {2, -1});
  EXPECT_TRUE(Holds(Transpose(x), "i64[3,2]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(Holds(Permute(Reshape(x, {1, 2, 3}), {-1, 0, 1}), "i64[3,1,2]", {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(Holds(Slice(x, -1, 0, 99, 2), "i64[2,2]", {0, 2, 3, 5}));
  EXPECT_TRUE(Holds(Slice(x, 1, -2, -1), "i64[2,1]", {1, 4}));
  EXPECT_TRUE(Holds(Slice(x, 0, 2, 1), "i64[0,3]", {}));
  EXPECT_TRUE(Holds(Reverse(x, 1), "i64[2,3]", {2, 1, 0, 5, 4, 3}));
  EXPECT_TRUE(Holds(Concat({Slice(x, 1, 0, 1), Broadcast(Given({}, {9}), {2, 1})}, -1), "f32[2,2]",
                    {0, 9, 3, 9}));
}

TEST_F(FunctionsTest, ReductionsTakeAnyAxes) {
  const Tensor x = Given({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(Holds(Sum(x), "f32[]", {21}));
  EXPECT_TRUE(Holds(Sum(x, 0), "f32[3]", {5, 7, 9}));
  EXPECT_TRUE(Holds(Sum(x, {-1, 0}, true), "f32[1,1]", {21}));
  EXPECT_TRUE(Holds(Sum(Sum(x), -1), "f32[]", {21}));
  EXPECT_TRUE(Holds(Sum(x > 2), "i64[]", {4}));
  EXPECT_TRUE(Holds(Mean(x, -1, true), "f32[2,1]", {2, 5}));
  EXPECT_TRUE(Holds(Mean(x * kI), "c64[]", {3.5 * kI}));
  EXPECT_TRUE(Holds(Prod(x, 1), "f32[2]", {6, 120}));
  EXPECT_TRUE(Holds(Max(x, 1), "f32[2]", {3, 6}));
  EXPECT_TRUE(Holds(Min(x, 0), "f32[3]", {1, 2, 3}));
}

TEST_F(FunctionsTest, ReductionsOfNothing) {
  const Tensor empty = Given({0}, {});
  EXPECT_TRUE(Holds(Sum(empty), "f32[]", {0}));
  EXPECT_TRUE(Holds(Mean(empty), "f32[]", {NAN}));
  EXPECT_TRUE(Holds(LogSumExp(empty), "f32[]", {-HUGE_VAL}));
  EXPECT_TRUE(Holds(Softmax(empty), "f32[0]", {}));
}

TEST_F(FunctionsTest, MeanOfHalvesDoesNotOverflow) {
  EXPECT_TRUE(Holds(Mean(program.Full(DType::kF16, {4}, 32768)), "f16[]", {32768}));
}

TEST_F(FunctionsTest, ArgMaxFindsTheFirstMaximumOrNaN) {
  const Tensor x = Given({2, 3}, {1, 7, 7, 9, 2, NAN});
  EXPECT_TRUE(Holds(ArgMax(x, -1), "i64[2]", {1, 2}));
  EXPECT_TRUE(Holds(ArgMax(x, 0, true), "i64[1,3]", {1, 0, 1}));
  EXPECT_TRUE(Holds(ArgMax(Given({}, {5}), 0), "i64[]", {0}));
}

TEST_F(FunctionsTest, SoftmaxSurvivesLargeInputs) {
  const Tensor x = Given<double>({3}, {1000, 1000 + std::log(3.0), -HUGE_VAL});
  EXPECT_TRUE(Holds(Softmax(x), "f64[3]", {0.25, 0.75, 0}));
  EXPECT_TRUE(Holds(LogSoftmax(x), "f64[3]", {-2 * ln2, std::log(0.75), -HUGE_VAL}));
  EXPECT_TRUE(Holds(LogSumExp(x), "f64[]", {1000 + 2 * ln2}));
  EXPECT_TRUE(Holds(Grad(LogSumExp(x), x), "f64[3]", {0.25, 0.75, 0}));
  EXPECT_TRUE(Holds(LogSumExp(Given({2, 2}, {INFINITY, 0, -INFINITY, -INFINITY}), 1), "f32[2]",
                    {HUGE_VAL, -HUGE_VAL}));
}

TEST_F(FunctionsTest, MatmulTakesVectorsAndBatches) {
  const Tensor vector = Given({2}, {1, 10});
  const Tensor matrix = Given({2, 2}, {1, 2, 3, 4});
  const Tensor rows = Given({2, 1, 2}, {1, 0, 0, 1});
  const Tensor columns = Transpose(rows);
  EXPECT_TRUE(Holds(Matmul(vector, vector), "f32[]", {101}));
  EXPECT_TRUE(Holds(Matmul(matrix, vector), "f32[2]", {21, 43}));
  EXPECT_TRUE(Holds(Matmul(vector, matrix), "f32[2]", {31, 42}));
  EXPECT_TRUE(Holds(Matmul(rows, matrix), "f32[2,1,2]", {1, 2, 3, 4}));
  EXPECT_TRUE(Holds(Matmul(rows, vector), "f32[2,1]", {1, 10}));
  EXPECT_TRUE(Holds(Matmul(matrix, columns), "f32[2,2,1]", {1, 3, 2, 4}));
  EXPECT_TRUE(Holds(Matmul(vector, columns), "f32[2,1]", {1, 10}));
  EXPECT_TRUE(Holds(Matmul(Reshape(matrix, {2, 1, 1, 2}), columns), "f32[2,2,1,1]", {1, 2, 3, 4}));
}

TEST_F(FunctionsTest, ReluKeepsNaNAndHasNoGradientAtZero) {
  const Tensor x = Given({4}, {-1, 0, 2, NAN});
  EXPECT_TRUE(Holds(Relu(x), "f32[4]", {0, 0, 2, NAN}));
  EXPECT_TRUE(Holds(Grad(Sum(Relu(x)), x), "f32[4]", {0, 0, 1, 1}));
}

TEST_F(FunctionsTest, GradientsFollowPyTorchsConvention) {
  const Tensor a = Given<C64>({2}, {{1, 2}, 3});
  const Tensor b = Given<C64>({2}, {{0, 1}, {2, -1}});
  const std::vector<Tensor> gradients = Grad(Real(Matmul(a, b)), {a, b});
  EXPECT_TRUE(Holds(gradients[0], "c64[2]", {-kI, {2, 1}}));
  EXPECT_TRUE(Holds(gradients[1], "c64[2]", {{1, -2}, 3}));
  EXPECT_TRUE(Holds(Vjp(a * kI, b, {a})[0], "c64[2]", {1, {-1, -2}}));
}

TEST_F(FunctionsTest, GradientsNestAndStop) {
  const Tensor x = Given({}, {2});
  const Tensor w = Given({}, {1});
  const Tensor loss = Pow(Grad(w * x * x * x, x), 2);
  EXPECT_TRUE(Holds(loss, "f32[]", {144}));
  EXPECT_TRUE(Holds(Grad(loss, w), "f32[]", {288}));
  EXPECT_TRUE(Holds(Grad(x * StopGradient(x), x), "f32[]", {2}));
}

TEST_F(FunctionsTest, MseLossOfComplexNumbersIsReal) {
  const Tensor z = Given<C64>({2}, {{4, 4}, 1});
  const Tensor loss = MseLoss(z, Given({2}, {1, 0}));
  EXPECT_TRUE(Holds(loss, "f32[]", {13}));
  EXPECT_TRUE(Holds(Grad(loss, z), "c64[2]", {{3, 4}, 1}));
}

TEST_F(FunctionsTest, CrossEntropyIsTheMeanOfMinusLogProbability) {
  const Tensor logits = Log(Given<double>({2, 3}, {1, 1, 2, 0, 1, 3})) + 1000;
  const Tensor loss = CrossEntropy(logits, Given<uint8_t>({2}, {2, 1}));
  EXPECT_TRUE(Holds(loss, "f64[]", {1.5 * ln2}));
  EXPECT_TRUE(Holds(Grad(loss, logits), "f64[2,3]", {0.125, 0.125, -0.25, 0, -0.375, 0.375}));
}

}  // namespace
}  // namespace argand
