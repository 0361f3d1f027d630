// Fourier transforms against known values, against their definition, and against the interpreter.
#include <numbers>

#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;
using namespace std::complex_literals;

class FftTest : public testing::TestWithParam<Engine> {
 protected:
  Tensor Input(const Array& values) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = values;
    return program.Input(name, values.dtype(), values.shape());
  }
  Tensor Input(DType dtype, const Shape& shape) {
    return Input(GridValues(dtype, shape, inputs.size()));
  }

  std::string Output(const Tensor& tensor) {
    return outputs.emplace_back(absl::StrCat("y", outputs.size(), "_", tensor.type_name()), tensor)
        .first;
  }
  template <typename T>
  void Expect(const Tensor& tensor, const Shape& shape, const std::vector<T>& values) {
    expected[Output(tensor)] = Array::Of(shape, values);
  }

  NamedArrays Run(Engine engine, const RunOptions& options = {}) {
    if (!outputs.empty()) program.AddEntry("step", std::exchange(outputs, {}));
    absl::StatusOr<NamedArrays> results = RunOnce(engine, program, inputs, options);
    EXPECT_TRUE(results.ok()) << results.status();
    return std::move(results).value_or(NamedArrays());
  }

  Program program;
  NamedArrays inputs, expected;
  NamedTensors outputs;
};

class CompiledFftTest : public FftTest {
 protected:
  // All four transforms, for a signal of this shape.
  void OutputEachKind(DType real, const Shape& shape, const Shape& axes) {
    Shape bins = shape, sizes;
    bins[axes.back()] = shape[axes.back()] / 2 + 1;
    for (int64_t axis : axes) sizes.push_back(shape[axis]);
    const Tensor z = Input(ComplexOf(real), shape);
    Output(Fft(z, axes));
    Output(Ifft(z, axes));
    Output(Rfft(Input(real, shape), axes));
    Output(Irfft(Input(ComplexOf(real), bins), axes, {sizes}));
  }

  void ExpectAgreement(const RunOptions& options = {}) {
    const NamedArrays actual = Run(GetParam(), options);
    for (const auto& [name, value] : Run(Engine::kInterpreter)) {
      ASSERT_TRUE(actual.contains(name));
      EXPECT_TRUE(Agrees(actual.at(name), value, RealOf(value.dtype()) == kF64 ? 4e-15 : 2e-6))
          << name;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, FftTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CompiledFftTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(FftTest, KnownAnswers) {
  const Tensor four = Input(kF32, {4}), three = Input(kF32, {3});
  Expect<float>(Grad(Sum(Real(Rfft(four))), four), {4}, {3, 0, 1, 0});
  Expect<float>(Grad(Sum(Real(Rfft(three))), three), {3}, {2, 0.5, 0.5});
  Expect<float>(Irfft(Input(Array::Of<C64>({3}, {4.0F + 7if, 0, 5if}))), {4}, {1, 1, 1, 1});
  std::vector<C64> peak(137);
  peak[0] = 137;
  Expect(Fft(Input(Array::Of({137}, std::vector<float>(137, 1)))), {137}, peak);
  EXPECT_TRUE(Agree(Run(GetParam()), expected, 1e-6));
}

TEST_P(FftTest, IrfftIgnoresTheOuterBinsImaginaryPartsAtEverySize) {
  for (int64_t n : {1, 2, 7, 64, 74, 8192, 16384}) {
    std::vector<C64> bins(n / 2 + 1);
    if (n % 2 == 0) bins.back() = 5e20if;
    bins[0] = C64(n, 7e20);
    Expect(Irfft(Input(Array::Of({n / 2 + 1}, bins)), -1, {{n}}), {n}, std::vector<float>(n, 1));
  }
  EXPECT_TRUE(Agree(Run(GetParam()), expected, 1e-6));
}

TEST_P(FftTest, MatchesPyTorch) {
  const Tensor x = Input(Array::Of<double>({2, 3}, {1, -2, 0.5, 3, 4, -1.5}));
  const Tensor z = Complex(x, 2 * Reverse(x, {0, 1}));
  Expect<C128>(Fft(z, {0, 1}, {{3, 2}, FftNorm::kOrtho}), {3, 2},
               {2.44948974278 + 0.816496580928i, 0.816496580928 - 2.44948974278i,
                -2.89777747887 + 0.178740153862i, 3.19663596959 - 5.15779853067i,
                -0.776457135308 + 5.12848762217i, -0.338897936343 - 5.86490531186i});
  Expect<C128>(Ifft(z), {2, 3},
               {-0.166666666667 + 3.66666666667i, 0.00598306414371 - 4.05502116982i,
                1.16068360252 - 2.61164549685i, 1.83333333333 - 0.333333333333i,
                2.3153841409 + 2.25437990694i, -1.14871747424 - 0.921046573605i});
  Expect<C128>(Rfft(x, {1, 0}, {{2, 3}, FftNorm::kForward}), {2, 2},
               {1, 0.333333333333, -0.75 - 1.01036297108i, 0.583333333333 + 0.144337567297i});
  Expect<double>(Irfft(z, {1, 0}, {{3, 3}}), {3, 3},
                 {1.16666666667, 1.54558378198, -0.378917115316, -0.474216576937, -2.07136720505,
                  1.30156684613, -0.859116756397, 0.531766487207, 0.238033871713});
  Expect<double>(Irfft(z, {0, 1}, {.norm = FftNorm::kForward}), {2, 4},
                 {7, -3, -1, 13, -12, -28, 12, 20});
  EXPECT_TRUE(Agree(Run(GetParam()), expected, 1e-11));
}

TEST_P(FftTest, MatchesTheDefinition) {
  for (int64_t n : {1, 2, 3, 8, 12, 37, 64, 100}) {
    const Array x = GridValues(kC128, {n}, n);
    std::vector<C128> sums(n);
    for (int64_t k = 0; k < n; ++k) {
      for (int64_t j = 0; j < n; ++j) {
        sums[k] += x.at(j) * std::polar(1.0, -2 * std::numbers::pi * (j * k % n) / n);
      }
    }
    Expect(Fft(Input(x)), {n}, sums);
  }
  EXPECT_TRUE(Agree(Run(GetParam()), expected, 1e-14));
}

TEST_P(FftTest, PromotesAsPyTorchAndStaysWideUnderEachPolicy) {
  Expect<C64>(Fft(Input(Array::Of<int64_t>({2}, {257, 2}))), {2}, {259, 255});
  Expect<C64>(Rfft(Convert(Input(Array::Of<float>({2}, {256, 1})), kBF16)), {2}, {257, 255});
  Expect<float>(Irfft(Input(Array::Of<float>({2}, {513, 1}))), {2}, {257, 256});
  Expect<C64>(Rfft(Input(kF32, {0, 4})), {0, 3}, {});
  Expect<C64>(Fft(Input(kF32, {0}), 0, {{2}}), {2}, {0, 0});
  EXPECT_TRUE(Agree(Run(GetParam()), expected, 0));
  EXPECT_TRUE(Agree(Run(GetParam(), {.precision = Precision::kBF16Mixed}), expected, 0));
  for (NamedArrays* arrays : {&inputs, &expected}) {
    for (auto& [name, value] : *arrays) {
      if (IsInexact(value.dtype()))
        value = *value.ConvertTo(IsComplex(value.dtype()) ? kC128 : kF64);
    }
  }
  EXPECT_TRUE(Agree(Run(GetParam(), {.precision = Precision::k64}), expected, 0));
}

TEST_P(CompiledFftTest, EverySmallLength) {
  for (int64_t n = 1; n <= 40; ++n) {
    const Tensor z = Input(kC64, {n, 3});
    Output(n % 2 == 0 ? Fft(z, 0) : Ifft(z, 0));
    Output(n % 4 < 2 ? Rfft(Real(z), 0) : Irfft(z, 0, {{n}}));
  }
  ExpectAgreement();
}

TEST_P(CompiledFftTest, EveryPositionOfTheAxes) {
  for (const Shape& axes : {Shape{0}, {1}, {2}, {2, 0}, {0, 1, 2}}) {
    OutputEachKind(axes.size() == 2 ? kF64 : kF32, {6, 5, 20}, axes);
  }
  OutputEachKind(kF32, {1, 4, 1}, {0, 1, 2});
  ExpectAgreement();
}

TEST_P(CompiledFftTest, LongAndAwkwardLengths) {
  OutputEachKind(kF32, {17, 1024}, {1});
  OutputEachKind(kF64, {9, 2 * 137}, {1});
  OutputEachKind(kF32, {2 * 3 * 5 * 7 * 11}, {0});
  ExpectAgreement();
}

TEST_P(CompiledFftTest, TheNarrowerVectorsOfAnOlderCpu) {
  const bool is_wide = GetParam() == Engine::kCpu && Device::Open()->architecture() == "x86-64-v4";
  OutputEachKind(kF32, {3, 20, 36}, {1, 2});
  OutputEachKind(kF64, {5, 128}, {1});
  ExpectAgreement({.architecture = is_wide ? "x86-64-v3" : ""});
}

TEST_P(CompiledFftTest, ConvolutionWithPaddingSlicingAndGradients) {
  const Tensor x = Input(kF32, {3, 7, 24}), kernel = Input(kF32, {7, 24});
  const Tensor y = Slice(Irfft(Rfft(x, -1, {{48}}) * Rfft(kernel, -1, {{48}})), 2, 0, 24) + x;
  Output(y);
  for (const Tensor& gradient : Grad(Sum(y * y), {x, kernel})) Output(gradient);
  ExpectAgreement();
}

TEST_P(CompiledFftTest, FewModesAndTheirGradients) {
  for (const auto& [size, modes] : {std::pair{20, 3}, {74, 2}}) {
    const Tensor x = Input(kF64, {2, size, size});
    const Tensor columns = Slice(Rfft(x, {1, 2}, {.norm = FftNorm::kOrtho}), 2, 0, modes);
    const Tensor low = Slice(columns, 1, 0, modes) * Input(kC128, {modes, modes});
    const Tensor high = Slice(columns, 1, -modes, size) * Input(kC128, {modes, modes});
    const Tensor zeros = program.Full(kC128, {2, size - 2 * modes, modes}, 0);
    const Tensor y = Irfft(Concat({low, zeros, high}, 1), {1, 2}, {{size, size}});
    Output(y);
    Output(Grad(Sum(y * y), x));
  }
  ExpectAgreement();
}

TEST_P(CompiledFftTest, ViewsOnEitherSide) {
  const Tensor z = Input(kC64, {19, 40});
  const Tensor bins = Fft(z);
  Output(Concat({Slice(bins, 1, 30, 40), Slice(bins, 1, 1, 20, 2)}, 1));
  Output(Reverse(Ifft(Conj(z)), 1));
  Output(Slice(Fft(z * 2), 1, 3, 4));
  Output(Reshape(Fft(Transpose(z)), {4, -1}) + Input(kC64, {190}));
  Output(Reshape(Fft(Reshape(Input(kC64, {5, 19, 8}) * Input(kC64, {8}), {19, 40})), {19, 5, 8}) *
         Input(kC64, {5, 1}));
  Output(Slice(Rfft(Real(z), 0), 1, 2, 30, 3));
  ExpectAgreement();
}

TEST_P(CompiledFftTest, IrfftSparesASpectrumThatIsUsedAgain) {
  const Tensor bins = Rfft(Input(kF32, {3, 16}));
  Output(Irfft(bins));
  Output(Irfft(bins, -1, {{17}}));
  Output(bins);
  ExpectAgreement();
}

TEST_P(CompiledFftTest, ErrorGrowsAsTheLogarithmOfTheLength) {
  for (int64_t n : {64, 3125, 10007, 65536}) {
    for (DType dtype : {kC64, kC128}) Output(Fft(Input(dtype, {n})));
  }
  const NamedArrays actual = Run(GetParam());
  for (const auto& [name, exact] : Run(Engine::kInterpreter)) {
    ASSERT_TRUE(actual.contains(name));
    double error = 0, norm = 0;
    for (int64_t k = 0; k < exact.size(); ++k) {
      error += std::norm(actual.at(name).at(k) - exact.at(k));
      norm += std::norm(exact.at(k));
    }
    const double rounding = exact.dtype() == kC64 ? 0x1p-24 : 0x1p-53;
    EXPECT_LT(std::sqrt(error / norm), rounding * std::log2(exact.size())) << name;
  }
}

TEST_P(CompiledFftTest, TheBitsDoNotDependOnTheThreads) {
  Output(Irfft(Rfft(Input(kF32, {4, 96, 64}), {1, 2}), {1, 2}));
  const NamedArrays one = Run(GetParam(), {.threads = 1});
  EXPECT_TRUE(Run(GetParam(), {.threads = 5}) == one);
}

}  // namespace
}  // namespace argand::conformance
