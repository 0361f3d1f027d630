// The expected numbers are PyTorch's.
#include "tests/frontend/interpret.h"

namespace argand {
namespace {

class ConvolutionTest : public FrontendTest {
 protected:
  // -3, 2, 0, -2, 3, 1, -1, and again.
  Tensor Sample(const Shape& shape) {
    std::vector<double> values(ElementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * 5 % 7) - 3;
    return Given(shape, values);
  }

  // Of a new program, since the first mistake stays.
  absl::Status Mistake(const std::function<void(const Tensor&)>& build) {
    program = Program();
    build(Sample({1, 2, 5}));
    return program.status();
  }
};

TEST_F(ConvolutionTest, StridesPaddingDilationGroupsAndBias) {
  const Tensor x = Sample({1, 2, 3, 4});
  const Tensor w = Sample({2, 1, 2, 2});
  const Tensor y = Conv(x, w, Given<double>({2}, {1, -1}),
                        {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2});
  EXPECT_TRUE(Holds(y, "f64[1,2,2,2]", {1, 5, -6, -14, 7, -6, -3, -3}));
  const std::vector<Tensor> gradients = Vjp(y, Sample(y.shape()), {x, w});
  EXPECT_TRUE(Holds(gradients[0], "f64[1,2,3,4]", {0,  0,  6,  -4, 0,  6,  0,  -4, 0, 0, 0, 4,
                                                   -3, -1, -9, -3, -3, -9, -1, -3, 1, 3, 3, 9}));
  EXPECT_TRUE(Holds(gradients[1], "f64[2,1,2,2]", {-2, 6, 13, -10, 6, -6, 12, -9}));
}

TEST_F(ConvolutionTest, UnbatchedTransposedAndThreeDimensional) {
  EXPECT_TRUE(
      Holds(ConvTranspose(Sample({2, 3}), Sample({2, 1, 2}), std::nullopt,
                          {.stride = {2}, .padding = {1}, .dilation = {3}, .output_padding = {2}}),
            "f64[1,8]", {0, -6, -2, 0, -2, 0, -2, 0}));
  EXPECT_TRUE(Holds(Conv(Sample({1, 2, 2, 3}), Sample({1, 1, 2, 1, 2})), "f64[1,1,2,2]",
                    {19, -10, 16, -13}));
}

TEST_F(ConvolutionTest, OnlyGradientsConjugate) {
  const Tensor x = Given<C128>({1, 3}, {{1, 2}, {3, -1}, {0, -2}});
  const Tensor w = Given<C128>({1, 1, 2}, {{0, 1}, {2, -1}});
  const Tensor y = Conv(x, w);
  EXPECT_TRUE(Holds(y, "c128[1,2]", {{3, -4}, {-1, -1}}));
  const std::vector<Tensor> gradients = Vjp(y, Given<C128>({1, 2}, {{0, 1}, {1, 0}}), {x, w});
  EXPECT_TRUE(Holds(gradients[0], "c128[1,3]", {{1, 0}, {-1, 1}, {2, 1}}));
  EXPECT_TRUE(Holds(gradients[1], "c128[1,1,2]", {{5, 2}, {-1, 5}}));
}

TEST_F(ConvolutionTest, ALayerStartsWithinTheRootOfItsFanIn) {
  const ConvLayer layer(program, "conv", 8, 50, {2, 2}, {.conv = {.groups = 2}});
  EXPECT_EQ(layer.weight().shape(), (Shape{50, 4, 2, 2}));
  EXPECT_TRUE(Holds(Max(Abs(layer.weight())), "f32[]", {0.245}, 0.005));
  EXPECT_EQ(layer(Sample({8, 3, 4})).shape(), (Shape{50, 2, 3}));
  const ConvLayer up(program, "up", 8, 6, {3}, {.conv = {.stride = {2}}, .transposed = true});
  EXPECT_EQ(up(Sample({1, 8, 4})).shape(), (Shape{1, 6, 9}));
}

TEST_F(ConvolutionTest, AnElementsGradientSumsItsWindows) {
  const Tensor x = Sample({6});
  const Tensor windows = Window(x, -1, 3, 2);
  EXPECT_TRUE(Holds(windows, "f64[2,3]", {-3, 2, 0, 0, -2, 3}));
  EXPECT_TRUE(Holds(Grad(Sum(windows), x), "f64[6]", {1, 1, 2, 1, 1, 0}));
  // Element i is in min(i + 1, 9, 17 - i) of the 9 windows.
  const Tensor wide = Sample({17});
  EXPECT_TRUE(Holds(Grad(Sum(Window(wide, 0, 9)), wide), "f64[17]",
                    {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2, 1}));
}

TEST_F(ConvolutionTest, TheFirstMaximumOrTheLastNanWinsAndThePaddingNever) {
  const Tensor x = Given({1, 7}, {-HUGE_VALF, -HUGE_VALF, 2, 2, NAN, NAN, 5});
  const Pooled pooled = MaxPoolWithIndices(x, {3}, {.stride = {2}, .padding = {1}});
  EXPECT_TRUE(Holds(pooled.values, "f32[1,4]", {-HUGE_VAL, 2, NAN, NAN}));
  EXPECT_TRUE(Holds(pooled.indices, "i64[1,4]", {0, 2, 5, 5}));
  EXPECT_TRUE(Holds(Vjp(pooled.values, Given({1, 4}, {1, 2, 4, 8}), {x})[0], "f32[1,7]",
                    {1, 0, 2, 0, 0, 12, 0}));
}

TEST_F(ConvolutionTest, MaxPoolDilatesAndKeepsAPartialWindow) {
  const Pooled pooled =
      MaxPoolWithIndices(Sample({1, 3, 5}), {2, 2}, {.dilation = {1, 2}, .ceil_mode = true});
  EXPECT_TRUE(Holds(pooled.values, "f64[1,2,2]", {1, 3, 1, 1}));
  EXPECT_TRUE(Holds(pooled.indices, "i64[1,2,2]", {5, 4, 12, 12}));
}

TEST_F(ConvolutionTest, AveragesDivideByWhatTheyCount) {
  PoolOptions options{.stride = {2}, .padding = {1}, .ceil_mode = true};
  EXPECT_TRUE(Holds(AvgPool(Sample({1, 6}), {3}, options), "f64[1,4]", {-1. / 3, 0, 2. / 3, 0.5}));
  options.count_include_pad = false;
  EXPECT_TRUE(Holds(AvgPool(Sample({1, 6}), {3}, options), "f64[1,4]", {-0.5, 0, 2. / 3, 1}));
  EXPECT_TRUE(Holds(AvgPool(Sample({1, 2, 4}), {2, 2}, {.divisor = 3}), "f64[1,1,2]", {1, -2}));
  EXPECT_TRUE(
      Holds(AdaptiveAvgPool(Sample({1, 2, 5}), {1, 3}), "f64[1,1,3]", {-0.25, -1. / 3, 0.75}));
}

#define EXPECT_MISTAKE(statement, text) \
  EXPECT_THAT(Mistake([&](const Tensor& x) { statement; }), FailsWith(text))

TEST_F(ConvolutionTest, MistakesAreNamed) {
  EXPECT_MISTAKE(Conv(x, Sample({2, 2})), "conv: needs a weight with 1 to 3 spatial axes");
  EXPECT_MISTAKE(Conv(x, Sample({2, 3, 1})), "do not make 1 groups");
  EXPECT_MISTAKE(Conv(x, Sample({2, 2, 6})), "does not fit the input");
  EXPECT_MISTAKE(Conv(x, x, Sample({2})), "the bias needs the shape [1], but is f64[2]");
  EXPECT_MISTAKE(Conv(x, x, {}, {.stride = {1, 1}}), "the stride needs one number");
  EXPECT_MISTAKE(Conv(x, x, {}, {.groups = 0}), "the group count needs");
  EXPECT_MISTAKE(Conv(x, x, {}, {.output_padding = {1}}), "only a transposed convolution");
  EXPECT_MISTAKE(ConvTranspose(x, x), "conv_transpose: the channels of the input f64[1,2,5]");
  EXPECT_MISTAKE(ConvTranspose(x, Sample({2, 1, 1}), {}, {.padding = {3}}), "no possible output");
  EXPECT_MISTAKE(ConvTranspose(x, Sample({2, 1, 1}), {}, {.output_padding = {1}}), "less than");
  EXPECT_MISTAKE(ConvLayer(program, "c", 2, 3, {1}, {.conv = {.groups = 2}})(x), "2 groups");
  EXPECT_MISTAKE(Window(x, -4, 1), "window: f64[1,2,5] has no axis -4");
  EXPECT_MISTAKE(MaxPool(x, {}), "max_pool: needs an axis");
  EXPECT_MISTAKE(MaxPool(x, {0}), "the kernel needs");
  EXPECT_MISTAKE(MaxPool(x, {6}), "a window that spans 6 must fit");
  EXPECT_MISTAKE(MaxPool(x, {2}, {.padding = {2}}), "twice the padding");
  EXPECT_MISTAKE(MaxPool(Complex(x, x), {2}), "needs floats or integers");
  EXPECT_MISTAKE(AvgPool(x, {2}, {.dilation = {2}}), "avg_pool: takes no dilation");
  EXPECT_MISTAKE(AvgPool(x, {2}, {.divisor = 0}), "the divisor must not be 0");
  EXPECT_MISTAKE(AdaptiveAvgPool(x, {1, 1, 1, 1}), "adaptive_avg_pool: needs an axis");
  EXPECT_MISTAKE(AdaptiveAvgPool(x, {0}), "the output size needs");
}

}  // namespace
}  // namespace argand
