// The GPU's own schedules against the interpreter, at awkward sizes, and what each is there to
// save.
#include "tests/conformance/agreement.h"
#include "tests/gpusim/probe.h"

namespace argand::conformance {
namespace {

using enum DType;

class GpuScheduleTest : public AgreementTest {
 protected:
  // Of a step of one kernel, which is named after its schedule. Nothing under a real driver.
  std::optional<gpusim::Traffic> TrafficOf(const std::string& schedule, double tolerance = 0) {
    gpusim::Probe* probe = gpusim::Probe::Find();
    if (probe != nullptr) probe->Reset();
    ExpectAgreement(tolerance);
    if (probe == nullptr) return std::nullopt;
    const int64_t last = probe->Count().graph_nodes - 1;
    const gpusim::Traffic traffic =
        probe->KernelTraffic(absl::StrCat("argand0_", last, "_", schedule, last));
    EXPECT_GT(traffic.requests, 0);
    return traffic;
  }

  static double SectorUse(const gpusim::Traffic& traffic) {
    return traffic.bytes / (32.0 * traffic.sectors);
  }

  // Half of them are 3, and the rest spread out.
  Tensor Indices(const Shape& shape, int64_t bound) {
    Array indices(kI64, shape);
    for (int64_t i = 0; int64_t& index : indices.values<int64_t>()) {
      index = ++i * 7 % 13 < 6 ? 3 : i * i * 31 % bound;
    }
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = indices;
    return program.Input(name, kI64, shape);
  }
};

INSTANTIATE_TEST_SUITE_P(, GpuScheduleTest, testing::ValuesIn(GpuEngines()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuScheduleTest);

TEST_P(GpuScheduleTest, TransposesWithRaggedTiles) {
  for (DType dtype : {kF32, kC128, kBool, kBF16}) {
    const Tensor x = Input(dtype, {3, 37, 45});
    Output(Transpose(x) * Input(dtype, {3, 45, 37}));
    Output(Permute(x, {2, 1, 0}) * Permute(Input(dtype, {37, 3, 45}), {2, 0, 1}));
    Output(Concat({Transpose(x), Input(dtype, {3, 45, 2}), Reverse(Transpose(x), 1)}, 2));
  }
  const Variable w = program.Buffer("w", GridValues(kF32, {70, 70}, 1));
  w.Assign(w + Transpose(w));
  ExpectAgreement();
}

TEST_P(GpuScheduleTest, ATransposeUsesWholeSectors) {
  Output(Transpose(Input(kF32, {128, 96})) + Input(kF32, {96, 128}));
  if (const auto traffic = TrafficOf("loop")) EXPECT_EQ(SectorUse(*traffic), 1);
}

TEST_P(GpuScheduleTest, AReductionOfBothLayoutsUsesWholeSectors) {
  Output(Sum(Transpose(Input(kF32, {64, 2048})) * Input(kF32, {2048, 64}), 1));
  if (const auto traffic = TrafficOf("row")) EXPECT_GT(SectorUse(*traffic), 0.95);
}

TEST_P(GpuScheduleTest, ValuesForEachChannelAreFetchedOnceByABlock) {
  const auto per_channel = [&](DType dtype) { return Input(dtype, {3, 1}); };
  Output(Input(kF32, {7, 3, 1711}) * per_channel(kF32) + per_channel(kBF16) * per_channel(kBool) +
         Real(per_channel(kC64)));
  if (const auto traffic = TrafficOf("loop")) EXPECT_GT(SectorUse(*traffic), 0.8);
}

TEST_P(GpuScheduleTest, ShortAndLongRowsWithValuesForEachChannel) {
  for (const Shape& shape : {Shape{150, 3, 77, 2}, Shape{50, 3, 1, 1301}}) {
    const Tensor scale = Input(kF64, {3, 1, 1}), shift = Input(kF64, {3, 1, 1});
    const Tensor x = Input(kF64, shape) * scale + shift;
    Output(x * Sum(x, 3, /*keepdims=*/true) + Input(kF64, {}));
  }
  ExpectAgreement();
}

TEST_P(GpuScheduleTest, FewLongReductionsAreCut) {
  Output(Sum(Transpose(Input(kF64, {2, 192, 128})) * Input(kF64, {2, 128, 192})));
  Output(Max(Input(kF64, {3, 5, 2003}), {0, 2}));
  Output(Sum(Input(kC128, {1031, 13}), 0));
  ExpectAgreement();
}

TEST_P(GpuScheduleTest, SoftmaxLoadsAShortRowOnce) {
  constexpr int64_t kRows = 67, kLength = 200;
  Output(Softmax(Input(kF32, {kRows, kLength}), 1));
  // One load and one store, and a little for the spare threads. Three walks would make it four.
  if (const auto traffic = TrafficOf("row", 1e-6)) {
    EXPECT_LT(traffic->bytes, 2.2 * kRows * kLength * sizeof(float));
  }
}

TEST_P(GpuScheduleTest, ScansOfEveryLengthAroundAWarp) {
  for (int64_t length : {2, 5, 32, 33, 100, 2100}) {
    const Shape shape = {length < 100 ? 37 : 3, length};
    const Tensor decay = Input(kC128, shape) / 3;
    Output(CumSum(CumSum(Input(kI64, shape), 1), 1));
    Output(CumSum(Reverse(Input(kF64, shape), 1), 1));
    Output(LinearRecurrence(decay, Input(kC128, shape), 1));
  }
  ExpectAgreement(1e-13);
}

TEST_P(GpuScheduleTest, ARecurrenceAtZeroSurvivesDecaysWhoseProductOverflows) {
  const Tensor x = Concat({program.Full(kF32, {2, 69}, 0), Input(kF32, {2, 1})}, 1);
  Output(LinearRecurrence(Input(kF32, {2, 70}) + 1e20, x, 1));
  ExpectAgreement();
}

TEST_P(GpuScheduleTest, AScanOfTheLastAxisUsesWholeSectors) {
  Output(CumSum(Input(kF32, {50, 256}), 1));
  if (const auto traffic = TrafficOf("scan")) EXPECT_EQ(SectorUse(*traffic), 1);
}

TEST_P(GpuScheduleTest, ScattersOfShortLines) {
  for (DType dtype : {kF32, kC128, kI32}) {
    for (int64_t inner : {1, 6, 132}) {
      Output(IndexAdd(Input(dtype, {2, 53, inner}), 1, Indices({71}, 53),
                      Input(dtype, {2, 71, inner})));
    }
    Output(ScatterAdd(Input(dtype, {2, 301, 3}), 1, Indices({2, 45, 3}, 301),
                      Input(dtype, {2, 45, 3})));
  }
  Output(ScatterMax(Input(kF64, {40}), 0, Indices({99}, 40), Input(kF64, {99})));
  Output(Scatter(Input(kBool, {40, 2}), 0, Indices({99, 2}, 40), Input(kBool, {99, 2})));
  ExpectAgreement();
}

// Each row finds its own by a binary search.
TEST_P(GpuScheduleTest, AScatterDoesNotReadTheIndicesForEachRow) {
  constexpr int64_t kRows = 50000, kTokens = 2048;
  Output(
      IndexAdd(Input(kF32, {kRows, 8}), 0, Indices({kTokens}, kRows), Input(kF32, {kTokens, 8})));
  if (const auto traffic = TrafficOf("scatter")) {
    EXPECT_LT(traffic->requests, 2 * kRows);
  }
}

TEST_P(GpuScheduleTest, ProductsWithLongSumsAndOddLayouts) {
  for (DType dtype : {kF32, kC128}) {
    Output(Matmul(Transpose(Input(dtype, {3000, 5})), Input(dtype, {3000, 7})));
    Output(Matmul(Input(dtype, {9, 1031}), Input(dtype, {1031, 10})));
    // The batch is the innermost axis of both operands, as in a Fourier layer.
    Output(Matmul(Permute(Input(dtype, {3, 11, 50}), {2, 0, 1}),
                  Permute(Input(dtype, {11, 6, 50}), {2, 0, 1})));
    Output(Matmul(Input(dtype, {301, 2, 3}), Input(dtype, {301, 3, 2})));
    const Tensor left = Concat({Input(dtype, {70, 5}), Input(dtype, {70, 6})}, 1);
    const Tensor right = IndexSelect(Input(dtype, {4, 90}), 0, Indices({11}, 4));
    Output(Matmul(left * Input(dtype, {11}), right) + Transpose(Input(dtype, {90, 70})));
  }
  ExpectAgreement();
}

// The tile's padding must add zeros, and not zero times these.
TEST_P(GpuScheduleTest, AProductsPaddingMakesNoNaN) {
  Output(Matmul(Abs(Input(kF32, {5, 37})) + HUGE_VAL, Abs(Input(kF32, {37, 3})) + 1));
  ExpectAgreement();
}

TEST_P(GpuScheduleTest, ALongProductLosesLittle) {
  // Added one after another in f32, these hundredths are off by a part in ten thousand.
  inputs["x"] = Array::Of<float>({4, 1 << 15}, std::vector<float>(4 << 15, 0.1F));
  const Tensor x = program.Input("x", kF32, {4, 1 << 15});
  Output(Matmul(x, Transpose(x)));
  ExpectAgreement(1e-6);
}

TEST_P(GpuScheduleTest, LargeProductsAreReadByCublasInEveryLayout) {
  constexpr int64_t kM = 120, kK = 131, kN = 110;
  const Tensor a = Input(kC128, {kM, kK}), a_adjoint = Input(kC128, {kK, kM});
  const Tensor b = Input(kC128, {kK, kN}), b_adjoint = Input(kC128, {kN, kK});
  Output(Matmul(Conj(Transpose(a_adjoint)), Conj(b)));
  Output(Matmul(a, Conj(Transpose(b_adjoint))));
  Output(Matmul(Transpose(a_adjoint), Transpose(b_adjoint)));
  gpusim::Probe* probe = gpusim::Probe::Find();
  if (probe != nullptr) probe->Reset();
  ExpectAgreement();
  if (probe != nullptr) EXPECT_GE(probe->LibraryCalls("cublasZgemm"), 3);
}

TEST_P(GpuScheduleTest, ASmallLayerIsOneKernel) {
  Output(Relu(Matmul(Input(kF64, {256, 32}) * 2, Transpose(Input(kF64, {32, 32}))) +
              Input(kF64, {32})));
  if (const auto traffic = TrafficOf("matmul")) {
    EXPECT_EQ(gpusim::Probe::Find()->Count().graph_nodes, 1);
    EXPECT_GT(SectorUse(*traffic), 0.95);
  }
}

}  // namespace
}  // namespace argand::conformance
