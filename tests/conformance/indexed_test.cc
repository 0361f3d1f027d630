// Gathers, scatters, scans and random numbers.
#include <cmath>

#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;

class IndexedTest : public AgreementTest {
 protected:
  Tensor Indices(const Shape& shape, int64_t bound) {
    const Tensor spread = Input(kI64, shape) * 289 + Input(kI64, shape) * 17 + Input(kI64, shape);
    return Rem(spread, bound);
  }
};

INSTANTIATE_TEST_SUITE_P(, IndexedTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(IndexedTest, GathersAlongEachAxisAndThroughViews) {
  for (DType dtype : {kF32, kC128, kBool}) {
    const Tensor x = Input(dtype, {7, 5, 33});
    Output(Gather(x, 0, Indices({9, 5, 33}, 7)));
    Output(Gather(x, 2, Convert(Indices({1, 5, 600}, 33), kU8)));
    Output(IndexSelect(Reshape(Transpose(x), {-1, 7}), 0, Indices({3, 4}, 165)));
    Output(Concat({IndexSelect(Concat({x, x}, 1), 1, Indices({2}, 10)), x}, 1));
  }
  const Tensor scores = Input(kF32, {40, 21});
  Output(Gather(Input(kF64, {40, 21}), 1, ArgMax(scores, 1, true)) + Sum(scores, 1, true));
  Output(IndexSelect(scores, 0, IndexSelect(Indices({6}, 40), 0, Indices({19}, 6))));
  ExpectAgreement();
}

// A GPU's spare threads and a CPU's spare lanes hold a minimum of nothing, which is no index.
TEST_P(IndexedTest, IndicesThatAReductionGivesRaiseNoFalseAlarm) {
  for (int64_t axis : {0, 1}) {
    Output(IndexSelect(Input(kF32, {17}), 0, Min(Input(kI64, {37, 21}), axis)));
  }
  ExpectAgreement();
}

TEST_P(IndexedTest, ScattersRowsAndElements) {
  for (DType dtype : {kF32, kC64, kBF16, kI32, kBool}) {
    const Tensor x = Input(dtype, {3, 11, 37});
    Output(ScatterAdd(x, 1, Indices({1, 50, 1}, 11), Input(dtype, {3, 50, 37})));
    Output(ScatterAdd(x, 2, Indices({3, 11, 4}, 37), Input(dtype, {3, 11, 4})));
    Output(Scatter(x, 1, Indices({3, 9, 37}, 11), Input(dtype, {3, 9, 37})));
    if (IsComplex(dtype)) continue;
    Output(ScatterMax(x, 0, Indices({5, 11, 37}, 3), Input(dtype, {5, 11, 37})));
    Output(ScatterMin(x, 1, Indices({1, 0, 1}, 11), Input(dtype, {3, 0, 37})));
  }
  ExpectAgreement();
}

TEST_P(IndexedTest, EmbeddingGradientsOfLongTextsAndLargeTables) {
  for (const auto& [words, length] : {std::pair{5, 1100}, {4000, 6}}) {
    const Tensor table = Input(kF32, {words, 40});
    const Tensor rows = IndexSelect(table, 0, Indices({length}, words));
    Output(Grad(Sum(rows * Input(kF32, {length, 40})), table) + table);
  }
  ExpectAgreement();
}

TEST_P(IndexedTest, ScansAndTheirGradients) {
  for (DType dtype : {kF64, kC128}) {
    for (const auto& [shape, axis] :
         {std::pair{Shape{3, 9, 21}, 1}, {{19, 6}, 1}, {{2, 1001}, 1}}) {
      const Tensor a = Input(dtype, shape) / 3, b = Input(dtype, shape);
      const Tensor h = LinearRecurrence(a, b, axis) + CumSum(b, axis) + CumProd(a, axis) +
                       LinearRecurrence(Real(Slice(a, axis, 0, 1)), b, axis);
      Output(h);
      for (const Tensor& gradient : Grad(Real(Sum(h * b)), {a, b})) Output(gradient);
    }
  }
  Output(CumSum(Input(kBool, {700}), 0));
  Output(CumSum(Input(kBF16, {5, 700}), 1));
  ExpectAgreement(1e-13);
}

TEST_P(IndexedTest, LongSerialSumsLoseLittle) {
  inputs["x"] = Array::Of<float>({1 << 17}, std::vector<float>(1 << 17, 0.1F));
  const Tensor x = program.Input("x", kF32, {1 << 17});
  Output(CumSum(x, 0));
  Output(IndexAdd(Input(kF32, {2}), 0, Indices({1 << 17}, 2), x));
  ExpectAgreement(3e-7);
}

TEST_P(IndexedTest, RandomNumbersAreTheInterpretersStream) {
  Output(RandomBits(program, {3, 7000}));
  for (DType dtype : {kBF16, kF32, kC128}) Output(RandomUniform(program, dtype, {5, 7}));
  Output(RandomNormal(program, kC128, {100}));
  const Tensor x = Input(kF64, {50});
  Output(Grad(Sum(Dropout(x, 0.5) * x), x));
  ExpectAgreement(1e-14);
}

class KnownIndexedTest : public testing::TestWithParam<Engine> {
 protected:
  template <typename T>
  Tensor Given(const std::string& name, const std::vector<T>& values) {
    inputs[name] = Array::Of<T>({std::ssize(values)}, values);
    return program.Input(name, DTypeOf<T>(), {std::ssize(values)});
  }

  absl::StatusOr<Array> Evaluate(const Tensor& tensor) {
    program.AddEntry("step", {{"y", tensor}});
    ARGAND_ASSIGN_OR_RETURN(const NamedArrays results, RunOnce(GetParam(), program, inputs));
    return results.at("y");
  }

  Program program;
  NamedArrays inputs;
};

INSTANTIATE_TEST_SUITE_P(, KnownIndexedTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());

TEST_P(KnownIndexedTest, HandComputedValues) {
  const Tensor x = Given<double>("x", {2, 0, 3}), u = Given<double>("u", {10, 20, 30});
  const Tensor i = Given<int64_t>("i", {2, 0, 2});
  const Tensor all =
      Concat({Gather(u, 0, i), ScatterAdd(x, 0, i, u), Scatter(x, 0, i, u), CumSum(x, 0),
              CumProd(u, 0), LinearRecurrence(x, u, 0), Grad(Sum(CumProd(x, 0)), x)},
             0);
  ASSERT_OK_AND_ASSIGN(const Array y, Evaluate(all));
  EXPECT_TRUE(Agrees(y, Array::Of<double>({21}, {30, 10, 30,  22,   0,  43, 20, 0, 30, 2, 2,
                                                 5,  10, 200, 6000, 10, 20, 90, 1, 8,  0}),
                     0));
}

TEST_P(KnownIndexedTest, AnIndexOutOfRangeIsNamed) {
  const Tensor y = IndexSelect(Given<float>("x", {1}), 0, Given<int64_t>("i", {0, -7}));
  EXPECT_THAT(Evaluate(y), FailsWith("index_select: index -7 is outside [0, 1)"));
}

TEST_P(KnownIndexedTest, AScatterOutOfRangeIsNamed) {
  const Tensor x = Given<float>("x", {1, 2});
  const Tensor y = ScatterAdd(x, 0, Given<int64_t>("i", {int64_t{1} << 32, 1}), x);
  EXPECT_THAT(Evaluate(y), FailsWith("scatter_add: index 4294967296 is outside [0, 2)"));
}

// Philox4x32-10's published answer for a key and a counter of zeros begins 6627e8d5 e169c58d.
TEST_P(KnownIndexedTest, PhiloxGivesThePublishedWords) {
  ASSERT_OK_AND_ASSIGN(const Array y, Evaluate(RandomBits(program, {})));
  EXPECT_EQ(static_cast<uint64_t>(y.values<int64_t>()[0]), 0xe169c58d6627e8d5);
}

// It goes on with bc57ac4c 9b00dbd8. The low 24 bits of the four are 0.156, 0.413, 0.342 and 0.003.
TEST_P(KnownIndexedTest, EachWordOfABlockDecidesOneElementOfALargeMask) {
  const Tensor mask = RandomBernoulli(program, 0.2, {4, 4096});
  ASSERT_OK_AND_ASSIGN(const Array y, Evaluate(Convert(mask, kF32)));
  const auto first_of = [&](int64_t row) { return y.values<float>()[row * 4096]; };
  EXPECT_THAT((std::array{first_of(0), first_of(1), first_of(2), first_of(3)}),
              testing::ElementsAre(1, 0, 0, 1));
}

TEST_P(KnownIndexedTest, DistributionsHaveTheirMoments) {
  const Shape shape = {20000};
  const Tensor normal = RandomNormal(program, kF32, shape);
  const Tensor z = Abs(RandomNormal(program, kC64, shape));
  std::vector<Tensor> means;
  for (const Tensor& x : {RandomUniform(program, kF32, shape), normal, normal * normal, z * z,
                          Convert(RandomBernoulli(program, 0.25, shape), kF32)}) {
    means.push_back(Mean(x, 0, true));
  }
  ASSERT_OK_AND_ASSIGN(const Array y, Evaluate(Concat(means, 0)));
  // The widest of the standard errors, that of the squares, is 0.01.
  EXPECT_TRUE(Agrees(y, Array::Of<float>({5}, {0.5, 0, 1, 1, 0.25}), 0.03));
}

}  // namespace
}  // namespace argand::conformance
