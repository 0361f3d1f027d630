// What a step asks of NVIDIA's libraries, and that their answers agree with the interpreter's.
#include <cmath>
#include <numbers>

#include "runtime/artifact/schema_generated.h"
#include "tests/conformance/agreement.h"
#include "tests/gpusim/probe.h"
#include "tests/support/setting.h"

namespace argand::conformance {
namespace {

using enum DType;
using schema::Work;
using testing::ElementsAre;

// A library rounds to f16 once, where the interpreter does after each op.
constexpr double kHalfTolerance = 2e-3;

// Only large products of wider types go to cuBLAS, so most tests use f16.
class LibraryTest : public AgreementTest {
 protected:
  static constexpr int64_t kLarge = 256;

  Tensor Product(DType dtype = kF16, int64_t m = 12, int64_t k = 10, int64_t n = 24) {
    return Matmul(Input(dtype, {m, k}), Input(dtype, {k, n}));
  }

  // Ends the step, and gives the kind of each of its nodes.
  std::vector<Work> Finish() {
    program.AddEntry("step", outputs);
    artifact =
        Compile(program, {.target = DeviceKind::kCuda,
                          .tf32 = options.tf32,
                          .tf32_convolutions = options.tf32_convolutions.value_or(options.tf32),
                          .relu_drops_nan = options.relu_drops_nan,
                          .cubins = false})
            .value();
    std::vector<Work> kinds;
    for (const auto& node : nodes()) kinds.push_back(node->work.type);
    return kinds;
  }

  const std::vector<std::unique_ptr<schema::NodeT>>& nodes() const {
    return artifact->program().entries.front()->nodes;
  }

  NamedArrays Run() {
    if (probe) probe->Reset();
    return RunOnce(GetParam(), program, inputs, options).value();
  }

  void ExpectAgreement(double tolerance) {
    if (expected.empty()) expected = RunOnce(Engine::kInterpreter, program, inputs).value();
    EXPECT_TRUE(Agree(Run(), expected, tolerance));
  }

  // Also under each way in which cuBLASLt can let a caller down.
  void ExpectAgreementFusedOrNot(double tolerance) {
    ExpectAgreement(tolerance);
    if (!probe) return;
    EXPECT_GT(probe->LibraryCalls("cublasLtMatmul"), 0);
    EXPECT_EQ(probe->Count().graph_nodes, nodes().size());
    options.joins_bundle = false;
    for (const char* trouble : {"empty", "unsupported", "refusing"}) {
      SCOPED_TRACE(trouble);
      setenv("GPUSIM_LT", trouble, /*overwrite=*/1);
      ExpectAgreement(tolerance);
      unsetenv("GPUSIM_LT");
      EXPECT_EQ(probe->LibraryCalls("cublasLtMatmul"), 0);
      EXPECT_GT(probe->Count().graph_nodes, nodes().size());
    }
  }

  RunOptions options;
  std::optional<Artifact> artifact;
  NamedArrays expected;
  gpusim::Probe* probe = gpusim::Probe::Find();
};

INSTANTIATE_TEST_SUITE_P(, LibraryTest, testing::Values(Engine::kCuda),
                         testing::PrintToStringParamName());

// The stand-in's cuBLASLt spoils its workspace, so branches that shared one would race.
TEST_P(LibraryTest, BiasesAndAddendsAreEpiloguesOnParallelBranches) {
  Output(Product() + Input(kF16, {24}));
  Output(Input(kF16, {12, 24}) + Product());
  Output(Reshape(Product() + Slice(Input(kF16, {48}), 0, 8, 32), {3, 4, 24}) +
         Input(kF16, {3, 4, 24}));
  Output(Matmul(Transpose(Input(kF16, {3, 10, 5})), Input(kF16, {3, 10, 7})) + Input(kF16, {7}));
  EXPECT_EQ(Finish(), std::vector(4, Work::FusedGemm));
  for (const auto& node : nodes()) EXPECT_THAT(node->after, testing::IsEmpty());
  ExpectAgreementFusedOrNot(kHalfTolerance);
}

TEST_P(LibraryTest, OneProductAddsAnother) {
  Output(Product(kBF16) + Product(kBF16));
  EXPECT_THAT(Finish(), ElementsAre(Work::Gemm, Work::FusedGemm));
  ExpectAgreementFusedOrNot(1e-2);
}

TEST_P(LibraryTest, WideTypesHaveExactEpilogues) {
  Output(Product(kF64, kLarge, kLarge, kLarge) + Input(kF64, {kLarge}));
  const Tensor a = Input(kC64, {kLarge, 160}), b = Input(kC64, {kLarge, 160});
  Output(Matmul(Conj(Transpose(a)), b) + Input(kC64, {160, 160}));
  EXPECT_EQ(Finish(), std::vector(2, Work::FusedGemm));
  EXPECT_EQ(nodes()[1]->work.AsFusedGemm()->gemm->op_b, schema::MatrixOp::Adjoint);
  ExpectAgreementFusedOrNot(0);
}

TEST_P(LibraryTest, TermsThatNoEpilogueCanReadAreAddedByAKernel) {
  Output(Product() + Input(kF16, {12, 1}));
  Output(Product() + Slice(Input(kF16, {48}), 0, 1, 25));
  Output(Product() + Transpose(Input(kF16, {24, 12})));
  const Tensor twice = Product();
  Output(twice + twice);
  EXPECT_THAT(Finish(), testing::Not(testing::Contains(Work::FusedGemm)));
  ExpectAgreement(kHalfTolerance);
}

TEST_P(LibraryTest, ReluKeepsANanUnlessAllowedToDropIt) {
  Output(Relu(Product() + Input(kF16, {24})));
  inputs["x2"].values<Float16>()[0] = Float16(NAN);
  EXPECT_THAT(Finish(), ElementsAre(Work::Gemm, Work::CudaKernel));
  ExpectAgreement(kHalfTolerance);
  EXPECT_TRUE(std::isnan(expected.at("y0").at(0).real()));
  options = {.joins_bundle = false, .relu_drops_nan = true};
  if (probe) EXPECT_EQ(Run().at("y0").at(0), C128(0));
}

TEST_P(LibraryTest, ActivationsAreEpiloguesAlsoWhenTheyAreDifferentiated) {
  options.relu_drops_nan = true;
  const Tensor x = Input(kF16, {12, 8}), bias = Input(kF16, {16});
  const Tensor hidden = Relu(Matmul(x, Input(kF16, {8, 16})) + bias);
  const Tensor smooth = GeluTanh(Matmul(hidden, Input(kF16, {16, 24})) + Input(kF16, {24}));
  const Tensor y = Matmul(smooth, Input(kF16, {24, 8}));
  Output(y);
  Output(Grad(Sum(y * Input(kF16, {12, 8})), bias));
  Output(GeluTanh(Product()));
  Finish();
  std::vector<std::pair<schema::Activation, bool>> fused;
  for (const auto& node : nodes()) {
    if (const auto* call = node->work.AsFusedGemm())
      fused.emplace_back(call->activation, call->keeps_sum);
  }
  using enum schema::Activation;
  EXPECT_THAT(fused, testing::UnorderedElementsAre(std::pair(Relu, false), std::pair(Gelu, true),
                                                   std::pair(Gelu, false)));
  ExpectAgreementFusedOrNot(2 * kHalfTolerance);
}

TEST_P(LibraryTest, OnlyTanhGeluIsAnEpilogueAndInF32OnlyWithTf32) {
  options.tf32 = true;
  const auto written_out = [](const Tensor& x, double cubic) {
    return 0.5 * x * (1 + Tanh(std::sqrt(2 / std::numbers::pi) * (x + cubic * (x * x * x))));
  };
  Output(written_out(Product(kF32, kLarge, kLarge, kLarge), 0.044715));
  Output(written_out(Product(kF32, kLarge, kLarge, kLarge), 0.0447));
  Output(Gelu(Product()));
  EXPECT_THAT(Finish(), testing::Contains(Work::FusedGemm).Times(1));
  ExpectAgreementFusedOrNot(1e-3);
  ASSERT_OK_AND_ASSIGN(artifact, Compile(program, {.target = DeviceKind::kCuda, .cubins = false}));
  for (const auto& node : nodes()) EXPECT_NE(node->work.type, Work::FusedGemm);
}

TEST_P(LibraryTest, ProjectionsOfOneTensorShareACall) {
  const Tensor x = Input(kF16, {12, 10});
  for (int i = 0; i < 3; ++i) Output(Matmul(x, Transpose(Input(kF16, {24, 10}))));
  for (int i = 0; i < 2; ++i) Output(Matmul(Input(kF16, {3, 4, 6}), Input(kF16, {6, 8})));
  for (int i = 0; i < 2; ++i) Output(Matmul(Input(kF16, {3, 4, 6}), Input(kF16, {3, 6, 8})));
  EXPECT_EQ(Finish(), std::vector(3, Work::GemmGroup));
  ExpectAgreement(kHalfTolerance);
  options.use_graph = false;
  ExpectAgreement(kHalfTolerance);
  if (probe) EXPECT_EQ(probe->LibraryCalls("cublasGemmBatchedEx"), 3);
}

TEST_P(LibraryTest, TheLayersWeightGradientsShareACall) {
  std::vector<Tensor> weights;
  Tensor x = Input(kF16, {12, 16});
  for (int layer = 0; layer < 3; ++layer) {
    x = Tanh(Matmul(x, weights.emplace_back(Input(kF16, {16, 16}))) / 8);
  }
  const Tensor loss = Sum(x * Input(kF16, {12, 16}));
  for (const Tensor& weight : weights) Output(Grad(loss, weight));
  EXPECT_EQ(Finish().back(), Work::GemmGroup);
  EXPECT_EQ(nodes().back()->operands.size(), 3 * weights.size());
  ExpectAgreement(2 * kHalfTolerance);
}

TEST_P(LibraryTest, TransposesAndAdjointsCostNoKernel) {
  const Tensor a = Input(kC64, {160, kLarge}), b = Input(kC64, {kLarge, 160});
  Output(Matmul(a, Conj(Transpose(a))));
  Output(Matmul(Conj(Transpose(b)), b));
  Output(Transpose(Matmul(a, b)));
  EXPECT_EQ(Finish(), std::vector(3, Work::Gemm));
  ExpectAgreement(0);
}

// 1 + 2⁻¹² has more bits than TF32, and sums of it are exact in f32.
TEST_P(LibraryTest, Tf32IsOptIn) {
  constexpr float kNumber = 1 + 0x1p-12F;
  const auto filled = [&](const Shape& shape, float value) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = Array::Of(shape, std::vector(ElementCount(shape), value));
    return program.Input(name, kF32, shape);
  };
  const auto product = [&](int64_t n) {
    return Matmul(filled({kLarge, kLarge}, kNumber), filled({kLarge, n}, 1));
  };
  Output(product(2 * kLarge));
  Output(product(kLarge) + filled({kLarge}, 0));
  for (int i = 0; i < 2; ++i) Output(product(kLarge));
  Output(Conv(filled({1, kLarge / 4, 2, 2}, kNumber), filled({1, kLarge / 4, 2, 2}, 1)));
  EXPECT_THAT(Finish(), testing::UnorderedElementsAre(Work::Gemm, Work::FusedGemm, Work::GemmGroup,
                                                      Work::Convolution));
  for (const auto& [name, y] : Run()) EXPECT_NEAR(y.at(0).real(), kLarge * kNumber, 1e-3) << name;
  // A real library may decline the offer.
  if (!probe) return;
  options = {.joins_bundle = false, .tf32 = true};
  for (const auto& [name, y] : Run()) EXPECT_EQ(y.at(0).real(), kLarge) << name;
}

TEST_P(LibraryTest, APointwiseConvolutionIsRoundedAsConvolutionsAre) {
  Output(Conv(Input(kF32, {4, kLarge, 16, 16}), Input(kF32, {kLarge, kLarge, 1, 1})));
  ASSERT_THAT(Finish(), ElementsAre(Work::Gemm));
  for (const bool convolutions : {false, true}) {
    artifact = Compile(program, {.target = DeviceKind::kCuda,
                                 .tf32 = !convolutions,
                                 .tf32_convolutions = convolutions,
                                 .cubins = false})
                   .value();
    ASSERT_EQ(nodes().size(), 1);
    ASSERT_EQ(nodes()[0]->work.type, Work::Convolution);
    EXPECT_EQ(nodes()[0]->work.AsConvolution()->tf32, convolutions);
  }
}

TEST_P(LibraryTest, ASmallPointwiseConvolutionStaysGeneratedUnderTf32) {
  options.tf32_convolutions = true;
  Output(Conv(Input(kF32, {2, 8, 4, 4}), Input(kF32, {8, 8, 1, 1})));
  EXPECT_THAT(Finish(), ElementsAre(Work::CudaKernel));
}

// The stand-in has such a convolution only for the math type that its ranking gives.
TEST_P(LibraryTest, AnAlgorithmRunsWithItsOwnMathType) {
  Output(Conv(Input(kF16, {1, 4, 5, 5}), Input(kF16, {4, 2, 3, 3}), std::nullopt, {.groups = 2}));
  Finish();
  ExpectAgreement(kHalfTolerance);
  if (probe) EXPECT_GT(probe->LibraryCalls("cudnnConvolutionForward"), 0);
}

TEST_P(LibraryTest, ConvolutionsThatCudnnLacksAreDoneDirectly) {
  const auto add = [&](DType dtype, const Shape& input, const Shape& weight,
                       const ConvOptions& sliding) {
    const Tensor x = Input(dtype, input), w = Input(dtype, weight);
    const Tensor y = Conv(x, w, std::nullopt, sliding);
    Output(y);
    for (const Tensor& gradient : Vjp(y, Input(dtype, y.shape()), {x, w})) Output(gradient);
  };
  add(kF32, {3, 4, 9, 8}, {6, 2, 3, 2},
      {.stride = {2, 3}, .padding = {2, 0}, .dilation = {2, 1}, .groups = 2});
  add(kF64, {2, 3, 4, 3, 5}, {3, 1, 2, 3, 2}, {.padding = {1}, .groups = 3});
  add(kC64, {2, 2, 70}, {3, 2, 4}, {.stride = {2}, .dilation = {3}});
  for (const DType dtype : {kF16, kBF16}) add(dtype, {2, 2, 6}, {2, 2, 3}, {.padding = {4}});
  Finish();
  const Setting lacking("GPUSIM_DNN", "unsupported");
  ExpectAgreement(0);
  if (!probe) return;
  for (const char* role : {"Forward", "BackwardData", "BackwardFilter"}) {
    EXPECT_EQ(probe->LibraryCalls(absl::StrCat("cudnnConvolution", role)), 0);
  }
}

TEST_P(LibraryTest, EveryGpuFromSm80GetsCode) {
  Output(Softmax(Product(kF32) + Sum(Input(kBF16, {12, 24}), {0}), 1));
  Output(Exp(Input(kC128, {40})) * Input(kC128, {40}));
  Finish();
  options = {.joins_bundle = false, .cubins = true};
  for (const char* capability : {"80", "87", "88", "103", "110", "121", "170"}) {
    SCOPED_TRACE(capability);
    const Setting gpu("GPUSIM_ARCH", capability);
    ExpectAgreement(1e-5);
    if (!probe) continue;
    // Today's ptxas knows all but the last.
    const gpusim::Counters counters = probe->Count();
    EXPECT_EQ(counters.cubins_refused + counters.cubins_loaded, capability != std::string("170"));
  }
}

// A step that checks no index of its own is held back too.
TEST_P(LibraryTest, ABadIndexHoldsBackTheOtherStepsOfItsState) {
  const Variable w = program.Buffer("w", Array::Scalar(1.0F));
  program.AddEntry("pick", {{"y", Gather(Input(kF32, {3}), 0, program.Input("i", kI64, {1}))}});
  w.Assign(w * 2);
  program.AddEntry("double", {});
  const Artifact both = Compile(program, {.target = DeviceKind::kCuda, .cubins = false}).value();
  const State state(Device::Open({.kind = DeviceKind::kCuda}).value());
  Step pick = Step::Create(both, state, {"pick"}).value();
  Step doubling = Step::Create(both, state, {"double"}).value();
  ASSERT_OK(pick.SetInput("x0", inputs["x0"]));
  for (const int64_t index : {2, 3, 0}) {
    ASSERT_OK(pick.SetInput("i", Array::Of<int64_t>({1}, {index})));
    ASSERT_OK(pick.Replay());
    ASSERT_OK(doubling.Replay());
  }
  EXPECT_THAT(state.Synchronize(), FailsWith("3 is outside"));
  ASSERT_OK(doubling.Replay());
  EXPECT_EQ(state.Read("w").value(), Array::Scalar(4.0F));
}

// A Fourier transform may have become such a product.
TEST_P(LibraryTest, Tf32SparesProductsWithConstants) {
  options.tf32 = true;
  Output(Matmul(Input(kF32, {kLarge, kLarge}),
                program.Constant(GridValues(kF32, {kLarge, kLarge}, 1))));
  ASSERT_THAT(Finish(), ElementsAre(Work::Gemm));
  EXPECT_FALSE(nodes()[0]->work.AsGemm()->tf32);
}

TEST_P(LibraryTest, ACubinIsTriedFirstAndThePtxOtherwise) {
  options.cubins = true;
  Output(Exp(Input(kF32, {100})) * 3);
  Finish();
  ExpectAgreement(1e-6);
  if (!probe) return;
  EXPECT_EQ(probe->Count().cubins_refused, 1);
  ExpectAgreement(1e-6);
  EXPECT_EQ(probe->Count().cubins_refused, 0);
  EXPECT_EQ(probe->Count().cubins_loaded, 1);

  // The stand-in is an sm_90, to which a cubin for sm_80 must not be offered.
  options.architecture = "sm_80";
  ExpectAgreement(1e-6);
  EXPECT_EQ(probe->Count().cubins_refused + probe->Count().cubins_loaded, 0);
}

}  // namespace
}  // namespace argand::conformance
