// Convolutions, windows and pooling, with their gradients, against the interpreter.
#include <random>

#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

class ConvolutionTest : public testing::TestWithParam<Engine> {
 protected:
  Tensor Input(DType dtype, const Shape& shape) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = GridValues(dtype, shape, inputs.size());
    return program.Input(name, dtype, shape);
  }

  // y, and for an inexact one its gradients.
  void Output(const Tensor& y, const std::vector<Tensor>& xs) {
    outputs.emplace_back(absl::StrCat("y", outputs.size()), y);
    if (!IsInexact(y.dtype())) return;
    for (const Tensor& gradient : Vjp(y, Input(y.dtype(), y.shape()), xs)) {
      outputs.emplace_back(absl::StrCat("gradient", outputs.size()), gradient);
    }
  }

  void AddConv(DType dtype, const Shape& input, const Shape& weight, const ConvOptions& options) {
    const Tensor x = Input(dtype, input);
    const Tensor w = Input(dtype, weight);
    Output(Conv(x, w, std::nullopt, options), {x, w});
  }

  int64_t Draw(int64_t low, int64_t high) { return low + random() % (high - low + 1); }

  void AddRandomConv(DType dtype) {
    ConvOptions options{.stride = {}, .padding = {}, .dilation = {}, .groups = Draw(1, 2)};
    Shape weight = {options.groups * Draw(1, 3), Draw(1, 3)};
    Shape input = {Draw(1, 3), options.groups * weight[1]};
    const int64_t rank = Draw(1, 3);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t span = weight.emplace_back(Draw(1, 3)) - 1;
      const int64_t padding = options.padding.emplace_back(Draw(0, 2));
      const int64_t reach = span * options.dilation.emplace_back(Draw(1, 2));
      options.stride.push_back(Draw(1, rank == 1 ? 4 : 2));
      input.push_back(std::max<int64_t>(reach - 2 * padding, 0) + Draw(1, 18 / rank));
    }
    AddConv(dtype, input, weight, options);
  }

  // Sums of products of the grid's values are exact, so no tolerance is needed.
  void ExpectAgreement(double tolerance = 0, const RunOptions& options = {}) {
    program.AddEntry("step", outputs);
    ASSERT_OK_AND_ASSIGN(const NamedArrays expected,
                         RunOnce(Engine::kInterpreter, program, inputs, options));
    ASSERT_OK_AND_ASSIGN(const NamedArrays actual, RunOnce(GetParam(), program, inputs, options));
    EXPECT_TRUE(Agree(actual, expected, tolerance));
  }

  std::mt19937_64 random{1};
  Program program;
  NamedArrays inputs;
  NamedTensors outputs;
};

INSTANTIATE_TEST_SUITE_P(, ConvolutionTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(ConvolutionTest, RandomOptions) {
  for (int round = 0; round < 3; ++round) {
    for (DType dtype : {kF32, kF64, kC64, kI32}) AddRandomConv(dtype);
  }
  for (DType dtype : {kF16, kBF16, kC128}) AddRandomConv(dtype);
  ExpectAgreement();
}

TEST_P(ConvolutionTest, LayersOfSeveralTilesAndPieces) {
  AddConv(kF32, {2, 17, 14, 14}, {20, 17, 3, 3}, {.padding = {1}});
  AddConv(kF32, {4, 24, 6, 6}, {18, 24, 3, 3}, {.stride = {2}, .padding = {1}});
  AddConv(kF32, {1, 1, 40, 30}, {5, 1, 7, 7}, {.stride = {2}, .padding = {3}});
  AddConv(kF32, {2, 2, 7}, {128, 2, 3}, {});
  AddConv(kF32, {2, 6, 9, 20}, {6, 1, 3, 3}, {.padding = {1}, .groups = 6});
  ExpectAgreement();
}

TEST_P(ConvolutionTest, ImagesThatLineUpWithVectors) {
  for (int64_t side : {1, 2, 4, 16}) {
    AddConv(kF32, {3, 2, side, side}, {50, 2, 3, 3}, {.padding = {1}});
  }
  AddConv(kF32, {3, 14, 8, 8}, {20, 14, 3, 3}, {.stride = {2}, .padding = {1}});
  AddConv(kF64, {1, 6, 3, 16}, {10, 3, 3, 2}, {.padding = {1}, .dilation = {1, 2}, .groups = 2});
  AddConv(kC64, {3, 2, 2, 2, 2}, {9, 2, 3, 3, 3}, {.padding = {1}});
  ExpectAgreement();
}

TEST_P(ConvolutionTest, FewFiltersOfManyTaps) {
  AddConv(kF32, {2, 33, 9, 21}, {2, 33, 3, 3}, {.padding = {1}});
  AddConv(kF64, {1, 13, 12, 17}, {3, 13, 5, 5}, {});
  AddConv(kF32, {2, 3, 21, 45}, {1, 3, 7, 7}, {.stride = {2}, .padding = {3}});
  AddConv(kF32, {1, 2, 9001}, {2, 2, 4}, {});
  // The filters' gradients have one column, and rows too short for dot products.
  AddConv(kF64, {1, 5, 81, 3}, {5, 1, 7, 7}, {.padding = {3}, .groups = 5});
  AddConv(kF32, {16, 5, 16, 1}, {5, 1, 7, 7}, {.stride = {3}, .padding = {3}, .groups = 5});
  // It lies just past the end of a row's last vector for some taps, and within it for others.
  inputs["x0"].values<float>()[20] = HUGE_VALF;
  ExpectAgreement();
}

TEST_P(ConvolutionTest, KernelsOfOneTap) {
  for (DType dtype : {kF32, kC64, kBF16}) AddConv(dtype, {3, 5, 8, 8}, {4, 5, 1, 1}, {});
  AddConv(kF32, {6, 20, 3}, {12, 20, 1}, {});
  AddConv(kF32, {2, 4, 16}, {6, 2, 1}, {.groups = 2});
  AddConv(kF32, {2, 4, 7, 8}, {1, 4, 1, 1}, {.stride = {2}});
  // Every tap falls in the padding.
  AddConv(kF32, {2, 2, 1}, {2, 2, 1}, {.stride = {3}, .padding = {2}});
  ExpectAgreement();
}

TEST_P(ConvolutionTest, EmptyTensors) {
  AddConv(kF32, {0, 2, 5}, {3, 2, 3}, {});
  AddConv(kF32, {2, 0, 5}, {3, 0, 3}, {});
  AddConv(kF32, {2, 2, 5}, {0, 2, 3}, {});
  AddConv(kF32, {2, 2, 0}, {3, 2, 1}, {.padding = {1}});
  ExpectAgreement();
}

TEST_P(ConvolutionTest, ChainsTransposesAndSecondGradients) {
  const Tensor x = Input(kF64, {2, 3, 6, 5});
  const Tensor w = Input(kF64, {2, 3, 3, 2});
  const Tensor mix = Input(kF64, {2, 2, 1, 1});
  const Tensor y = ConvTranspose(Conv(Conv(x, w), mix), w, Input(kF64, {3}),
                                 {.stride = {2}, .padding = {1}, .output_padding = {1, 0}});
  Output(Vjp(y, Input(kF64, y.shape()), {w})[0], {x, w, mix});
  ExpectAgreement();
}

TEST_P(ConvolutionTest, MixedPrecision) {
  AddConv(kF32, {2, 3, 6, 6}, {4, 3, 3, 3}, {.padding = {1}});
  ExpectAgreement(0, {.precision = Precision::kBF16Mixed});
}

TEST_P(ConvolutionTest, AnInfiniteInputReachesOnlyTheSumsThatHoldIt) {
  AddConv(kF32, {2, 2, 5, 5}, {3, 2, 3, 3}, {.padding = {1}});
  // The end of a row, which the surplus positions read with every tap.
  inputs["x0"].values<float>()[9] = HUGE_VALF;
  ExpectAgreement();
}

TEST_P(ConvolutionTest, WindowsThatTileOverlapOrSkip) {
  for (DType dtype : {kF32, kC128}) {
    const Tensor x = Input(dtype, {3, 70});
    Output(Window(x, 1, 2, 2), {x});
    Output(Window(x, 1, 3, 2), {x});
    Output(Window(x, 1, 2, 5, 3), {x});
    Output(Window(x, 1, 20), {x});
    Output(Window(x, 0, 2), {x});
    Output(Matmul(Window(x, 1, 4), Input(dtype, {3, 4, 5})), {x});
  }
  ExpectAgreement();
}

TEST_P(ConvolutionTest, SmallStridesOfEitherSign) {
  for (DType dtype : {kU8, kF32, kC64}) {
    const Tensor x = Input(dtype, {2, 150});
    for (int64_t step = 1; step <= 4; ++step) {
      Output(Slice(x, 1, 1, 150, step), {x});
      Output(Reverse(Slice(x, 1, 0, 150, step), 1), {x});
    }
  }
  ExpectAgreement();
}

TEST_P(ConvolutionTest, Pooling) {
  for (int round = 0; round < 8; ++round) {
    Shape shape = {2, 3};
    Shape kernel;
    PoolOptions options{.padding = {}, .ceil_mode = round % 2 == 1, .count_include_pad = round < 4};
    for (int axis = 0; axis <= round % 3; ++axis) {
      options.padding.push_back(Draw(0, kernel.emplace_back(Draw(2, 3)) / 2));
      options.stride.push_back(Draw(1, 3));
      shape.push_back(Draw(5, 36 / (round % 3 + 1)));
    }
    const Tensor x = Input(round < 6 ? kF32 : kF64, shape);
    Output(AvgPool(x, kernel, options), {x});
    Output(AdaptiveAvgPool(x, kernel), {x});
    options.dilation = {Draw(1, 2)};
    const Pooled pooled = MaxPoolWithIndices(x, kernel, options);
    Output(pooled.values, {x});
    Output(pooled.indices, {});
  }
  const Tensor tiled = Input(kF32, {2, 4, 28, 28});
  Output(MaxPool(Relu(tiled), {2, 2}), {tiled});
  Output(MaxPool(Input(kI32, {2, 9}) - 20, {3}, {.padding = {1}}), {});
  inputs["x0"].values<float>()[3] = NAN;
  ExpectAgreement(1e-6);
}

}  // namespace
}  // namespace argand::conformance
