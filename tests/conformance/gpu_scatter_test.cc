// A GPU's scatters of many indices: their values, and that no thread's work grows with the count.
#include <random>

#include "tests/conformance/agreement.h"
#include "tests/gpusim/probe.h"

namespace argand::conformance {
namespace {

using enum DType;

enum class Spread { kUniform, kSkewed, kEqual };

// Skewed indices follow Zipf's law, as words do, so their runs have all lengths.
Array RandomIndices(const Shape& shape, int64_t bound, Spread spread) {
  std::mt19937_64 random(bound);
  Array indices(kI64, shape);
  for (int64_t& index : indices.values<int64_t>()) {
    const int64_t uniform = random() % bound;
    const int64_t rank = spread == Spread::kSkewed ? bound / (uniform + 1) : 1;
    index = spread == Spread::kUniform ? uniform : (bound / 2 + rank) % bound;
  }
  return indices;
}

class GpuScatterTest : public AgreementTest {
 protected:
  Tensor Given(const Array& values) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = values;
    return program.Input(name, values.dtype(), values.shape());
  }

  Tensor Indices(const Shape& shape, int64_t bound, Spread spread = Spread::kSkewed) {
    return Given(RandomIndices(shape, bound, spread));
  }

  gpusim::Probe* probe = gpusim::Probe::Find();
};

INSTANTIATE_TEST_SUITE_P(, GpuScatterTest, testing::ValuesIn(GpuEngines()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuScatterTest);

// A table of 700 rows is too large for pieces, so these are sorted.
TEST_P(GpuScatterTest, SumsWholeRows) {
  for (const auto& [dtype, inner] : {std::pair{kF32, 12}, {kC128, 5}, {kI32, 6}, {kBF16, 8}}) {
    Output(IndexAdd(Input(dtype, {2, 700, inner}), 1, Indices({1100}, 700),
                    Input(dtype, {2, 1100, inner})));
  }
  ExpectAgreement();
}

TEST_P(GpuScatterTest, ReducesAnIndexForEachElement) {
  const Tensor indices = Indices({2, 301, 3}, 4001);
  const auto both = [&](auto scatter, DType dtype) {
    Output(scatter(Input(dtype, {2, 4001, 3}), 1, indices, Input(dtype, {2, 301, 3}), {}));
    Output(scatter(Input(dtype, {2, 7, 3}), 1, Rem(indices, 7), Input(dtype, {2, 301, 3}), {}));
  };
  both(ScatterAdd, kC64);
  both(ScatterAdd, kBool);
  both(ScatterMax, kF64);
  both(ScatterMin, kI64);
  both(Scatter, kU8);
  ExpectAgreement();
}

// Around the longest line that is walked whole, and around whole chunks and whole merges.
TEST_P(GpuScatterTest, LinesOfAwkwardLengths) {
  for (int64_t length : {128, 129, 256, 257, 1024, 1025}) {
    const int64_t size = length == 128 ? 300 : 70000 * 128 / length;
    const Tensor indices = Indices({length}, size, length % 2 ? Spread::kEqual : Spread::kUniform);
    Output(IndexAdd(program.Full(kF32, {size}, 0), 0, indices, Input(kF32, {length})));
  }
  ExpectAgreement();
}

TEST_P(GpuScatterTest, KeysThatNeed64BitsAndManyLinesOfKeys) {
  Output(ScatterAdd(program.Full(kU8, {140000}, 0), 0, Indices({8200}, 140000, Spread::kUniform),
                    Input(kU8, {8200})));
  const Tensor narrow = Convert(Indices({500, 140}, 90), kU8);
  Output(ScatterAdd(program.Full(kU8, {500, 90}, 0), 1, narrow, Input(kU8, {500, 140})));
  ExpectAgreement();
}

TEST_P(GpuScatterTest, AnEmbeddingIsUpdatedByItsGradient) {
  const Variable table = program.Parameter("table", GridValues(kF32, {900, 16}, 1));
  const Tensor rows = IndexSelect(table, 0, Indices({4, 150}, 900));
  table.Assign(table - Grad(Sum(rows * rows * Input(kF32, {4, 150, 16})), table));
  // As a graph network sends messages in PyTorch: a row's index is repeated for each element.
  const Tensor targets = Broadcast(Indices({600, 1}, 900), {600, 16});
  Output(ScatterAdd(table, 0, targets, Reshape(rows, {600, 16})));
  ExpectAgreement();
}

TEST_P(GpuScatterTest, ASpecialValueStaysInItsPosition) {
  constexpr int64_t kLength = 1500, kSize = 9000;
  Array x = GridValues(kF32, {kLength}, 1);
  x.values<float>()[77] = NAN;
  x.values<float>()[1200] = INFINITY;
  const Tensor sent = Given(x), to = Input(kF32, {kSize});
  const Tensor indices = Rem(Indices({kLength}, kSize, Spread::kUniform), 9);
  Output(ScatterAdd(to, 0, indices, sent));
  Output(ScatterMin(to, 0, indices, sent));
  ExpectAgreement();
}

TEST_P(GpuScatterTest, AnIndexOutOfRangeIsNamed) {
  Array indices = RandomIndices({1000}, 9000, Spread::kSkewed);
  indices.values<int64_t>()[617] = 9000;
  Output(IndexAdd(Input(kF32, {9000}), 0, Given(indices), Input(kF32, {1000})));
  program.AddEntry("step", outputs);
  EXPECT_THAT(RunOnce(GetParam(), program, inputs),
              FailsWith("index_add: index 9000 is outside [0, 9000)"));
}

TEST_P(GpuScatterTest, ALongSumLosesLittleAndRepeats) {
  // Added one after another in f32, these are off by a part in a hundred thousand.
  constexpr int64_t kLength = 5000, kSize = 3000;
  std::vector<float> terms(kLength);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = 0.1F + static_cast<float>(i % 7) * 1e-6F;
  Output(IndexAdd(program.Full(kF32, {kSize}, 0), 0, Indices({kLength}, kSize),
                  Given(Array::Of<float>({kLength}, terms))));
  ExpectAgreement(3e-7);
  ASSERT_OK_AND_ASSIGN(const auto runner, Runner::Create(GetParam(), program));
  ASSERT_OK_AND_ASSIGN(const NamedArrays first, runner->Run(inputs));
  for (uint64_t seed : {1, 2}) {
    if (probe != nullptr) probe->SetSeed(seed);
    ASSERT_OK_AND_ASSIGN(const NamedArrays again, runner->Run(inputs));
    EXPECT_TRUE(Agree(again, first, 0));
  }
}

struct Cost {
  int64_t span = 0, instructions = 0, launches = 0;
};

// Of one replay on the stand-in, with uniform indices or with equal ones. Checks the values too.
template <typename Scatter>
Cost WorstCostOf(Scatter scatter, int64_t size, int64_t length, int64_t inner) {
  Program program;
  const Tensor indices = program.Input("indices", kI64, {length, 1});
  const Tensor x = program.Input("x", kF32, {length, inner});
  program.AddEntry("step",
                   {{"y", scatter(program.Full(kF32, {size, inner}, 0), 0, indices, x, {})}});
  const auto runner = Runner::Create(Engine::kCuda, program, {.joins_bundle = false}).value();
  gpusim::Probe& probe = *gpusim::Probe::Find();
  Cost worst;
  for (Spread spread : {Spread::kUniform, Spread::kEqual}) {
    const NamedArrays inputs = {{"indices", RandomIndices({length, 1}, size, spread)},
                                {"x", GridValues(kF32, {length, inner}, 1)}};
    probe.Reset();
    EXPECT_TRUE(Agree(runner->Run(inputs).value(),
                      RunOnce(Engine::kInterpreter, program, inputs).value(), 0));
    const gpusim::Counters counters = probe.Count();
    worst = {std::max(worst.span, counters.span),
             std::max(worst.instructions, counters.instructions), counters.kernels_run};
  }
  return worst;
}

// Sixteen times the indices and the positions. A merge sort by binary searches does n log² n work,
// which is twice as much for each index.
TEST_P(GpuScatterTest, TheSpanGrowsSlowlyAndTheWorkNearlyLinearly) {
  if (probe == nullptr) GTEST_SKIP() << "only the stand-in counts instructions";
  const auto expect_scaling = [](auto scatter, int64_t size, int64_t inner) {
    const Cost small = WorstCostOf(scatter, size, 1000, inner);
    const Cost large = WorstCostOf(scatter, 16 * size, 16000, inner);
    EXPECT_LT(large.span, 3 * small.span) << size << " by " << inner;
    EXPECT_LT(large.instructions, 3 * 16 * small.instructions) << size << " by " << inner;
  };
  expect_scaling(ScatterAdd, 1100, 8);
  expect_scaling(ScatterMax, 9000, 1);
}

TEST_P(GpuScatterTest, TheSpanOfAFewPositionsGrowsSlowly) {
  if (probe == nullptr) GTEST_SKIP() << "only the stand-in counts instructions";
  for (auto scatter : {ScatterAdd, ScatterMax}) {
    EXPECT_LT(WorstCostOf(scatter, 5, 16000, 1).span, 2 * WorstCostOf(scatter, 5, 1000, 1).span);
  }
}

// One launch checks the indices.
TEST_P(GpuScatterTest, SmallScattersTakeFewLaunches) {
  if (probe == nullptr) GTEST_SKIP() << "only the stand-in counts launches";
  EXPECT_EQ(WorstCostOf(ScatterAdd, 300, 128, 2).launches, 2);
  EXPECT_EQ(WorstCostOf(ScatterAdd, 300, 500, 2).launches, 3);
}

}  // namespace
}  // namespace argand::conformance
