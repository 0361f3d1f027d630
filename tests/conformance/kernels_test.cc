// Each kind of kernel against the interpreter, at sizes that reach every branch of its schedule.
#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;

class KernelTest : public AgreementTest {};

INSTANTIATE_TEST_SUITE_P(, KernelTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(KernelTest, LoopsOfEveryDTypeAndTail) {
  for (DType dtype : kAllDTypes) {
    for (int64_t size : {1, 7, 37, 20000}) Output(Input(dtype, {size}) * Input(dtype, {size}));
  }
  ExpectAgreement();
}

TEST_P(KernelTest, ConversionsBetweenEveryPair) {
  for (DType from : kAllDTypes) {
    const Tensor x = Input(from, {19});
    for (DType to : kAllDTypes) {
      if (!IsComplex(from) || IsComplex(to)) Output(Convert(x, to));
    }
  }
  ExpectAgreement();
}

TEST_P(KernelTest, BroadcastsAndViews) {
  for (DType dtype : {kF32, kC128, kU8}) {
    const Tensor x = Input(dtype, {6, 35, 100});
    Output(x + Input(dtype, {35, 1}) * Input(dtype, {100}));
    Output(Permute(x, {2, 0, 1}));
    Output(Reshape(Transpose(x), {7, -1}) + Input(dtype, {3000}));
    Output(Reverse(Slice(x, 2, 3, 90, 2), {1, 2}));
    Output(Concat({x, Slice(x, 2, 0, 3), Input(dtype, {6, 35, 1})}, 2));
    Output(Slice(Concat({x, Input(dtype, {6, 1, 100}), x}, 1), 1, 30, 50));
  }
  ExpectAgreement();
}

TEST_P(KernelTest, RowsAndColumns) {
  for (const Shape& shape : std::vector<Shape>{
           {5, 3}, {64, 10}, {3, 1030}, {1030, 3}, {300, 72}, {2, 70001}, {70001, 2}}) {
    for (DType dtype : {kF32, kC128}) {
      const Tensor x = Input(dtype, shape);
      for (const Axes& axes : {Axes(0), Axes(1), Axes::All()}) Output(Sum(x, axes));
    }
  }
  ExpectAgreement();
}

TEST_P(KernelTest, EveryReductionOverAlternatingAxes) {
  for (DType dtype : {kBool, kU8, kI32, kI64, kBF16, kF64}) {
    const Tensor x = Input(dtype, {5, 6, 7, 9});
    Output(Max(x, {0, 2}));
    Output(Min(x, {1, 3}));
    Output(Sum(x, {0, 3}));
    Output(Prod(x, 0));
  }
  Output(Prod(Input(kC128, {4, 7}), 1));
  ExpectAgreement();
}

TEST_P(KernelTest, ReductionsThatFeedEachOther) {
  for (const Shape& shape : std::vector<Shape>{{64, 10}, {9, 2100}, {700, 33}}) {
    const Tensor x = Input(kF32, shape);
    Output(Softmax(x, 0));
    Output(Grad(Sum(LogSoftmax(x, 1) * Input(kF32, shape)), x));
  }
  ExpectAgreement(1e-5);
}

TEST_P(KernelTest, LongSumsLoseLittle) {
  // Added one after another in f32, the sum of these tenths is off by 1%.
  inputs["x"] = Array::Of<float>({1 << 20}, std::vector<float>(1 << 20, 0.1F));
  const Tensor x = program.Input("x", kF32, {1 << 20});
  Output(Sum(x));
  Output(Matmul(x, x));
  Output(Sum(Reshape(x, {-1, 64}), 0));
  ExpectAgreement(1e-6);
}

class MatmulTest : public KernelTest {
 protected:
  void OutputEveryLayout(DType dtype, int64_t m, int64_t k, int64_t n) {
    const Tensor a = Input(dtype, {m, k}), b = Input(dtype, {k, n});
    const Tensor a_adjoint = Input(dtype, {k, m}), b_adjoint = Input(dtype, {n, k});
    Output(Matmul(a, b) + Input(dtype, {n}));
    Output(Matmul(Conj(Transpose(a_adjoint)), Conj(b)));
    Output(Matmul(a, Conj(Transpose(b_adjoint))) * Input(dtype, {m, 1}));
    Output(Matmul(Transpose(a_adjoint), Transpose(b_adjoint)));
  }
};

INSTANTIATE_TEST_SUITE_P(, MatmulTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(MatmulTest, TilesWithRaggedEdges) {
  for (DType dtype : {kF32, kC128}) {
    OutputEveryLayout(dtype, 13, 5, 3);
    OutputEveryLayout(dtype, 211, 19, 83);
  }
  ExpectAgreement();
}

TEST_P(MatmulTest, SeveralStretchesOfK) {
  for (DType dtype : {kF64, kC64}) OutputEveryLayout(dtype, 17, 531, 32);
  ExpectAgreement();
}

TEST_P(MatmulTest, VectorsIntegersAndNarrowFloats) {
  for (DType dtype : {kF32, kC64}) {
    OutputEveryLayout(dtype, 1, 9, 20);
    OutputEveryLayout(dtype, 20, 9, 1);
    OutputEveryLayout(dtype, 4, 1, 5);
  }
  for (DType dtype : {kI32, kF16, kBF16}) OutputEveryLayout(dtype, 4, 6, 5);
  ExpectAgreement();
}

TEST_P(MatmulTest, BatchesWithSwappedAndBroadcastAxes) {
  const Tensor heads = Permute(Input(kF32, {2, 9, 3, 8}), {0, 2, 1, 3});
  Output(Permute(Matmul(heads, Transpose(heads)), {0, 2, 1, 3}));
  Output(Matmul(Input(kC64, {5, 4}), Input(kC64, {3, 4, 6})));
  Output(Matmul(Input(kF64, {3, 5, 4}), Input(kC128, {3, 4, 6})));
  Output(Real(Matmul(Input(kC64, {5, 4}), Input(kC64, {4, 6}))));
  ExpectAgreement();
}

TEST_P(KernelTest, StateThatIsReadWhereOthersWrite) {
  const Variable x = program.Buffer("x", GridValues(kF32, {3000}, 1));
  const Variable y = program.Buffer("y", GridValues(kF32, {3000}, 2));
  const Tensor old_x = x;
  x.Assign(x + Reverse(x, 0) + y);
  y.Assign(old_x);
  Output(old_x);
  ExpectAgreement();
}

TEST_P(KernelTest, StatesThatGetTheSameValue) {
  for (const char* name : {"a", "b"}) {
    program.Buffer(name, GridValues(kF32, {5}, 1)).Assign(program.Full(kF32, {5}, 0));
  }
  ExpectAgreement();
}

TEST_P(KernelTest, BadLabelNamesItselfAndLeavesTheState) {
  const Variable w = program.Parameter("w", GridValues(kF32, {37, 5}, 1));
  Adam(Backward(CrossEntropy(w, program.Input("labels", kI64, {37}))));
  program.AddEntry("step", {});
  ASSERT_OK_AND_ASSIGN(const auto runner, Runner::Create(GetParam(), program));
  ASSERT_OK_AND_ASSIGN(const NamedArrays before, runner->ReadState());
  Array labels(kI64, {37});
  labels.values<int64_t>()[35] = 77;
  EXPECT_THAT(runner->Run({{"labels", labels}}), FailsWith("77"));
  EXPECT_TRUE(*runner->ReadState() == before);
  labels.values<int64_t>()[35] = 4;
  ASSERT_OK(runner->Run({{"labels", labels}}));
  EXPECT_EQ(runner->ReadState()->at("w.step"), Array::Scalar<int64_t>(1));
}

}  // namespace
}  // namespace argand::conformance
