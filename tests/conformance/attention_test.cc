// Attention and its gradients, against the interpreter, which runs the primitives as written.
#include "runtime/artifact/schema_generated.h"
#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;

struct Sizes {
  int64_t heads, queries, keys, depth, width;
};

class AttentionTest : public AgreementTest {
 protected:
  void OutputWithGradients(const Tensor& y, const std::vector<Tensor>& xs) {
    Output(y);
    for (const Tensor& gradient : Vjp(y, Input(y.dtype(), y.shape()), xs)) Output(gradient);
  }

  void Add(DType dtype, Sizes sizes, const AttentionOptions& options = {}) {
    const Tensor query = Input(dtype, {sizes.heads, sizes.queries, sizes.depth});
    const Tensor key = Input(dtype, {sizes.heads, sizes.keys, sizes.depth});
    const Tensor value = Input(dtype, {sizes.heads, sizes.keys, sizes.width});
    OutputWithGradients(Attention(query, key, value, options), {query, key, value});
  }

  // Adds causal attention whose operands are slices of one tensor, with the heads side by side.
  void AddPacked(int64_t batch, int64_t length, int64_t heads, int64_t depth) {
    const Tensor packed = Input(kF32, {batch * length, 3 * heads * depth});
    const Tensor parts =
        Permute(Reshape(packed, {batch, length, 3, heads, depth}), {2, 0, 3, 1, 4});
    const auto part = [&](int64_t i) { return SliceAt(parts, 0, i); };
    const Tensor y = Attention(part(0), part(1), part(2), {.causal = true});
    OutputWithGradients(Reshape(Transpose(y, 1, 2), {batch * length, heads * depth}), {packed});
  }

  // Also expects a GPU's step to have so many attention kernels, and keeps it for a closer look.
  void Expect(int64_t kernels, double tolerance) {
    ExpectAgreement(tolerance);
    ASSERT_OK_AND_ASSIGN(on_gpu, Compile(program, {.target = DeviceKind::kCuda}));
    EXPECT_EQ(
        std::ranges::count_if(Entry().nodes,
                              [](const auto& node) { return node->name.starts_with("attention"); }),
        kernels);
  }

  const schema::EntryT& Entry() const { return *on_gpu->program().entries.front(); }

  std::optional<Artifact> on_gpu;
};

INSTANTIATE_TEST_SUITE_P(, AttentionTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(AttentionTest, SizesThatAreMultiplesOfNothing) {
  Add(kF32, {2, 67, 131, 7, 37}, {.causal = true});
  Add(kF32, {3, 1, 5, 1, 1});
  Add(kF32, {1, 9, 1, 6, 2});
  Expect(6, 1e-5);
}

TEST_P(AttentionTest, WideHeadsPassThroughInChunks) {
  Add(kF32, {1, 35, 70, 130, 256}, {.causal = true});
  Expect(2, 1e-5);
}

TEST_P(AttentionTest, ManyHeadsTakeTheLargestTiles) {
  Add(kF32, {132, 33, 34, 4, 4});
  Expect(2, 1e-5);
}

TEST_P(AttentionTest, DoublePrecision) {
  Add(kF64, {2, 40, 70, 5, 8}, {.causal = true, .scale = 0.3});
  Add(kF64, {1, 10, 33, 256, 255});
  Expect(4, 1e-13);
}

// The interpreter rounds the scores and the weights to 16 bits, and the kernels do not.
TEST_P(AttentionTest, SixteenBitFloats) {
  Add(kBF16, {2, 20, 40, 16, 12}, {.causal = true});
  Add(kF16, {2, 20, 40, 3, 8});
  Expect(4, 0x1p-6);
}

TEST_P(AttentionTest, MasksBroadcastAndMayHideWholeRows) {
  Add(kF32, {3, 40, 70, 8, 8}, {.mask = Input(kBool, {3, 40, 1}), .causal = true});
  const Tensor padding = program.Iota({1, 140}, 1) > 70;
  Add(kF32, {2, 12, 140, 8, 8}, {.mask = Select(padding, Input(kF32, {12, 140}), -HUGE_VAL)});
  // Such a row's scores are all equal, and so its weights are too.
  Add(kF32, {2, 12, 9, 8, 8}, {.mask = Select(Input(kBool, {12, 1}), 0.0, -3e38)});
  Expect(6, 1e-5);
}

TEST_P(AttentionTest, DropoutIsDrawnAgainAndNeverStored) {
  Add(kF32, {2, 70, 90, 4, 4}, {.causal = true, .dropout = 0.3});
  Expect(2, 1e-5);
  EXPECT_LT(Entry().arena_bytes, 70 * 90);
}

TEST_P(AttentionTest, NorIsAMaskWhoseElementsShareTheirDraws) {
  Add(kF32, {1, 132, 128, 4, 4}, {.dropout = 0.3});
  Expect(2, 1e-5);
  EXPECT_LT(Entry().arena_bytes, 132 * 128 / 4);
}

TEST_P(AttentionTest, GroupsOfQueriesShareKeysAndValues) {
  const Tensor query = Input(kF32, {2, 6, 10, 8});
  const Tensor key = Input(kF32, {2, 2, 12, 8}), value = Input(kF32, {1, 3, 12, 4});
  OutputWithGradients(Attention(query, key, value), {query, key, value});
  Expect(2, 1e-5);
}

TEST_P(AttentionTest, PackedOperandsAreReadAndWrittenInPlace) {
  AddPacked(2, 24, 3, 8);
  Expect(2, 1e-5);
  EXPECT_EQ(Entry().nodes.size(), 2);
  // Only the statistics, in a multiple of 256 bytes.
  EXPECT_EQ(Entry().arena_bytes, 1280);
}

TEST_P(AttentionTest, OnlyTheWantedGradientsAreComputed) {
  const Tensor query = Input(kF32, {2, 9, 4}), key = Input(kF32, {2, 7, 4});
  const Tensor value = Input(kF32, {2, 7, 5});
  const Tensor y = Attention(query, key, value);
  for (const Tensor& x : {query, key, value}) OutputWithGradients(y, {x});
  Expect(4, 1e-5);
}

TEST_P(AttentionTest, AFormulaWrittenByHandKeepsItsNaNs) {
  const Tensor query = Input(kF32, {2, 9, 4}), key = Input(kF32, {2, 7, 4});
  const Tensor scores = Matmul(query, Transpose(key)) / 3 - Input(kF32, {7});
  const Tensor hidden = program.Iota({9, 7}, 0) <= program.Iota({9, 7}, 1);
  Output(Matmul(Softmax(Select(hidden, -HUGE_VAL, scores) * 2, -1), key));
  Expect(1, 1e-5);
}

TEST_P(AttentionTest, ALearnedBiasAndASecondDerivativeNeedOnlyTheForwardKernel) {
  const Tensor query = Input(kF64, {2, 9, 4}), key = Input(kF64, {2, 7, 4});
  const Tensor bias = Input(kF64, {9, 7});
  OutputWithGradients(Attention(query, key, key, {.mask = bias}), {query, key, bias});
  const Tensor slope = Grad(Sum(Square(Attention(query, key, key, {.causal = true}))), query);
  Output(Grad(Sum(Square(slope)), key));
  // The first derivative has its kernel, and so has the second where it passes the output again.
  Expect(4, 1e-12);
}

TEST(AttentionFunctionTest, RefusesWhatPyTorchDoes) {
  const auto error = [](DType values, DType mask, const Shape& mask_shape) {
    Program program;
    const Tensor x = program.Input("x", kF32, {2, 3});
    Attention(x, x, Convert(x, values), {.mask = program.Input("mask", mask, mask_shape)});
    return std::string(program.status().message());
  };
  EXPECT_EQ(error(kF32, kBool, {2}), "");
  EXPECT_THAT(error(kF64, kBool, {2}), testing::HasSubstr("attention: needs matrices of floats"));
  EXPECT_THAT(error(kF32, kI64, {2}), testing::HasSubstr("the mask must hold bools or floats"));
  EXPECT_THAT(error(kF32, kBool, {3}), testing::HasSubstr("does not broadcast"));
}

}  // namespace
}  // namespace argand::conformance
