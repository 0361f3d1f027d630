// Layouts, tiles and chains that only larger tensors get, against the interpreter.
#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;

class LayoutTest : public AgreementTest {};

INSTANTIATE_TEST_SUITE_P(, LayoutTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(LayoutTest, LinearLayerOnChannelsFirstData) {
  for (DType dtype : {kF32, kC128}) {
    const Tensor x = Input(dtype, {3, 5, 37}), weight = Input(dtype, {5, 7});
    const Tensor rows = Matmul(Reshape(Transpose(x), {-1, 5}), weight);
    const Tensor y = Transpose(Reshape(rows + Input(dtype, {7}), {3, 37, 7}));
    const Tensor loss = Sum(Real(y * Input(dtype, {3, 7, 37})));
    for (const Tensor& result : {y, Grad(loss, x), Grad(loss, weight)}) Output(result);
    Output(Matmul(Reshape(Transpose(x), {-1, 5}), Input(dtype, {5, 3})));
  }
  ExpectAgreement();
}

TEST_P(LayoutTest, ProductsOverAContiguousBatch) {
  const Tensor x = Input(kC64, {3, 5, 4, 9}), weight = Input(kC64, {5, 6, 4, 7});
  const Tensor y = Einsum("bixy,ioxy->boxy", {Slice(x, 3, 1, 8), weight});
  const Tensor loss = Sum(Real(y * Input(kC64, y.shape())));
  for (const Tensor& result : {y, Grad(loss, x), Grad(loss, weight)}) Output(result);
  ExpectAgreement();
}

TEST_P(LayoutTest, RepeatedElements) {
  for (DType dtype : {kF32, kC64, kU8, kBF16, kF64}) {
    for (int64_t repeats : {2, 4}) {
      const Tensor x = Input(dtype, {3, 7, 1}), y = Input(dtype, {3, 7, repeats - 1});
      const Tensor wide = Input(dtype, {3, 7 * repeats});
      Output(Reshape(Broadcast(x, {3, 7, repeats}), wide.shape()) + wide);
      Output(Reshape(Concat({x, y}, 2), wide.shape()) + wide);
    }
  }
  ExpectAgreement();
}

TEST_P(LayoutTest, PaddedRowsOfRepeatedAndSpacedElements) {
  for (DType dtype : {kF32, kC64, kBool, kBF16}) {
    const Tensor x = Input(dtype, {3, 11, 1}), scale = Input(dtype, {3, 1});
    for (int64_t repeats : {2, 4}) {
      const Tensor repeated = Reshape(Broadcast(x, {3, 11, repeats}), {3, -1}) * scale;
      Output(Pad(Pad(repeated, 1, repeats - 1, 2), 0, 1, 1));
    }
    Output(Pad(Reverse(Slice(Input(dtype, {3, 41}), 1, 0, 41, 2), 1), 1, 9, 3));
    Output(Pad(Input(dtype, {3}), 0, 20, 20));
  }
  // It has no masked loads at all.
  ExpectAgreement(0, "x86-64-v2");
}

TEST_P(LayoutTest, ManyPartsOfWhichEachPointReadsOne) {
  for (DType dtype : {kF32, kC64, kU8}) {
    const Tensor shared = Input(dtype, {3, 1, 19}) * Input(dtype, {19});
    std::vector<Tensor> parts = {Broadcast(Input(dtype, {3, 1, 1}), {3, 2, 19}), shared};
    for (int64_t rows : {1, 3, 1, 1, 2}) parts.push_back(Input(dtype, {3, rows, 19}) * shared);
    const Tensor all = Concat(parts, 1);
    Output(Pad(all, 1, 2, 1));
    Output(Sum(Slice(all, 1, 2, 10), 1));
    Output(Concat({all, Reverse(all, 1), Input(dtype, {1, 11, 19}), all}, 0));
    Output(Matmul(Input(dtype, {33, 5}), Input(dtype, {5, 19})) + Reshape(all, {33, 19}));
  }
  ExpectAgreement();
}

// A vector lies within one part of 16 or 32, and in the others may lie far outside a part's memory.
TEST_P(LayoutTest, PartsAlongTheAxisOfTheVectors) {
  for (DType dtype : {kF32, kF64, kC64, kU8}) {
    for (const Shape& widths :
         std::vector<Shape>{{32, 16, 32}, {32, 32, 64, 32}, {1100, 3, 1030}}) {
      std::vector<Tensor> parts;
      for (int64_t width : widths)
        parts.push_back(Input(dtype, {3, width}) * Input(dtype, {width}));
      const Tensor all = Concat(parts, 1);
      Output(Pad(all, 1, 16, 5));
      Output(Sum(all, 0));
      Output(Reverse(Concat({parts[0], parts[2]}, 1), 1));
    }
  }
  ExpectAgreement(0, "x86-64-v2");
}

TEST_P(LayoutTest, GatheredRowsSideBySide) {
  inputs["at"] = Array::Of<int64_t>({5, 1}, {3, 0, 6, 3, 1});
  const Tensor at = program.Input("at", kI64, {5, 1}), x = Input(kF32, {7, 13});
  Output(Pad(Concat({Gather(x, 0, at), Gather(x * x, 0, Reverse(at, 0))}, 1), 0, 1, 2));
  ExpectAgreement();
}

// The rest concerns a CPU alone.
class CpuLocalityTest : public AgreementTest {
 protected:
  void ExpectAgreementOnAnyThreads(double tolerance) {
    ExpectAgreement(tolerance, "x86-64-v2");
    ASSERT_OK_AND_ASSIGN(const NamedArrays alone,
                         RunOnce(Engine::kCpu, program, inputs, {.threads = 1}));
    for (int threads : {2, 5}) {
      ASSERT_OK_AND_ASSIGN(const NamedArrays shared,
                           RunOnce(Engine::kCpu, program, inputs, {.threads = threads}));
      EXPECT_TRUE(shared == alone) << threads << " threads";
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, CpuLocalityTest, testing::Values(Engine::kCpu),
                         testing::PrintToStringParamName());

TEST_P(CpuLocalityTest, BlocksAndSlabsOfAMatmul) {
  // A packed left operand, several blocks of columns, and a k that takes several slabs.
  Output(Matmul(Transpose(Input(kF32, {41, 203})), Input(kF32, {41, 77})));
  Output(Matmul(Transpose(Input(kC64, {2, 43, 101})), Input(kC64, {2, 43, 29})));
  Output(Tanh(Matmul(Input(kF64, {13, 7}), Input(kF64, {7, 1003}))));
  Output(Matmul(Input(kF32, {7, 9001}), Input(kF32, {9001, 19})));
  Output(Matmul(Input(kC128, {7, 4099}), Transpose(Input(kC128, {19, 4099}))));
  ExpectAgreementOnAnyThreads(1e-6);
}

TEST_P(CpuLocalityTest, DotProductsOfFewRowsOrColumns) {
  Output(Matmul(Input(kF64, {7, 4099}), Transpose(Input(kF64, {19, 4099}))));
  const Tensor tall = Input(kF32, {2, 101, 203}), few = Input(kF32, {2, 5, 203});
  Output(Relu(Matmul(tall, Transpose(few)) + Input(kF32, {5})));
  Output(Matmul(few, Transpose(tall)) * Input(kF32, {5, 101}));
  // The first element of a row is next to the last vector of the row before.
  inputs["x2"].values<float>()[203] = HUGE_VALF;
  ExpectAgreementOnAnyThreads(0);
}

TEST_P(CpuLocalityTest, LongDotProductsLoseLittle) {
  inputs["x"] = Array::Of<float>({2, 300007}, std::vector<float>(600014, 0.1F));
  const Tensor x = program.Input("x", kF32, {2, 300007});
  Output(Matmul(x, Transpose(x)));
  ExpectAgreementOnAnyThreads(4e-6);
}

TEST_P(CpuLocalityTest, NormalisedValuesThatTheirReadersComputeAgain) {
  const Tensor x = Input(kF64, {5, 3, 14, 18}), weight = Input(kF64, {6, 3, 3, 3});
  const Tensor scale = Input(kF64, {6, 1, 1});
  const Tensor normal = LayerNorm(Conv(x, weight), {0, 2, 3}, {.weight = scale, .bias = scale});
  const Tensor y = MaxPool(Relu(normal), {2, 2});
  const Tensor loss = Sum(y * Input(kF64, y.shape()));
  for (const Tensor& result : {y, Grad(loss, weight), Grad(loss, scale)}) Output(result);
  ExpectAgreementOnAnyThreads(1e-11);
}

TEST_P(CpuLocalityTest, ChainOfLayersAndTheirGradients) {
  const Tensor x = Input(kF64, {1100, 3}), first = Input(kF64, {3, 11}),
               second = Input(kF64, {11, 13});
  const Tensor place = program.Iota({1100, 1}, 0);
  const Tensor y = Softmax(Matmul(Tanh(Matmul(x, first) + Cos(Convert(place, kF64))), second));
  const Tensor loss = Sum(y * Input(kF64, y.shape()));
  for (const Tensor& result : {y, Grad(loss, first), Grad(loss, second)}) Output(result);
  ExpectAgreementOnAnyThreads(1e-12);
}

TEST_P(CpuLocalityTest, GradientsThatSumOverFewRows) {
  const Tensor x = Input(kC128, {165, 9}), weight = Input(kC128, {9, 35}),
               bias = Input(kC128, {35});
  const Tensor y = Matmul(x, weight) + bias;
  const Tensor loss = Sum(Real(y * y * Input(kC128, y.shape())));
  for (const Tensor& result : {Grad(loss, weight), Grad(loss, bias)}) Output(result);
  ExpectAgreementOnAnyThreads(1e-12);
}

TEST_P(CpuLocalityTest, ChainsOfTransforms) {
  const Tensor columns = Ifft(Fft(Input(kC64, {36, 256}), 0) * Input(kC64, {2, 36, 256}), 1);
  Output(Fft(Sum(columns * columns, 0), 0));
  const Tensor spectrum = Rfft(Input(kF32, {272, 30}), -1, {.sizes = {64}});
  Output(Slice(Irfft(spectrum * Input(kC64, {33})), 1, 0, 30));
  ExpectAgreementOnAnyThreads(1e-5);
}

TEST_P(CpuLocalityTest, KernelsThatReadOtherBands) {
  const Tensor x = Softmax(Input(kF32, {512, 40}));
  Output(Softmax(x + Roll(x, 0, 1)));
  Output(Sum(Reverse(x, 0) * x, 1));
  Output(Matmul(Pad(x, 0, 1, 31), Input(kF32, {40, 5})));
  Output(Softmax(Pad(Slice(x, 1, 3, 40), 1, 5, 2)));
  Output(Softmax(Reshape(x, {40, 512})));
  ExpectAgreementOnAnyThreads(1e-5);
}

}  // namespace
}  // namespace argand::conformance
