// Promotion, the default dtype and the precision policies, from the frontend to the results.
#include "tests/conformance/answers.h"

namespace argand::conformance {
namespace {

using enum DType;

// A letter for each of kAllDTypes.
constexpr std::string_view kLetters = "?BilebfdFD";

// torch.result_type, with c64 for its 16-bit complex types. A row is for one dtype beside a tensor
// of each, as a tensor beside a 0-d tensor of each, and beside a bool, int, float and complex
// number.
// clang-format off
constexpr std::array<std::string_view, 10> kPromoted = {
    "?BilebfdFD ?BilebfdFD ?lfF",
    "BBilebfdFD BBBBebfdFD BBfF",
    "iiilebfdFD iiiiebfdFD iifF",
    "llllebfdFD llllebfdFD llfF",
    "eeeeeffdFD eeeeeeeeFF eeeF",
    "bbbbfbfdFD bbbbbbbbFF bbbF",
    "fffffffdFD ffffffffFF fffF",
    "ddddddddDD ddddddddDD dddD",
    "FFFFFFFDFD FFFFFFFFFF FFFF",
    "DDDDDDDDDD DDDDDDDDDD DDDD",
};
// clang-format on

class DTypeTest : public AnswerTest {};

INSTANTIATE_TEST_SUITE_P(, DTypeTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());

TEST_P(DTypeTest, EveryPairPromotesAsInPyTorch) {
  std::vector<Tensor> tensors, scalars;
  const auto value = [](DType dtype) {
    if (IsInexact(dtype)) return IsComplex(dtype) ? C128(1.5, 2) : 2.5;
    return C128(dtype == kBool ? 1 : 3);
  };
  for (const DType dtype : kAllDTypes) {
    tensors.push_back(Given(dtype, {1}, {value(dtype)}));
    scalars.push_back(Given(dtype, {}, {value(dtype)}));
  }
  const std::vector<Operand> numbers = {true, 3, 2.5, C128(1.5, 2)};
  for (size_t a = 0; a < kAllDTypes.size(); ++a) {
    const auto expect = [&](const Tensor& product, const Shape& shape, size_t column, DType other) {
      const DType promoted = kAllDTypes.at(kLetters.find(kPromoted[a][column]));
      Expect(product, promoted, shape, {value(kAllDTypes[a]) * value(other)}, 0);
    };
    for (size_t b = 0; b < kAllDTypes.size(); ++b) {
      expect(tensors[a] * tensors[b], {1}, b, kAllDTypes[b]);
      expect(scalars[a] * scalars[b], {}, b, kAllDTypes[b]);
      expect(tensors[a] * scalars[b], {1}, 11 + b, kAllDTypes[b]);
    }
    for (size_t n = 0; n < numbers.size(); ++n) {
      expect(numbers[n] * tensors[a], {1}, 22 + n, numbers[n].number()->dtype());
      expect(numbers[n] * scalars[a], {}, 22 + n, numbers[n].number()->dtype());
    }
  }
  Run();
}

TEST_P(DTypeTest, DefaultDTypeDecidesOnlyWhereNoFloatIsNamed) {
  program = Program({.default_dtype = kF64});
  const Tensor i = Given(kI32, {1}, {3}), x = Given(kF32, {1}, {3});
  Expect(program.Parameter("p", {1}, Zeros()), kF64, {1}, {0});
  EXPECT_EQ(Linear(program, "fc", 1, 1).weight().dtype(), kF64);
  Expect(i * 0.1, kF64, {1}, {3 * 0.1}, 0);
  Expect(i * C128(0, 1), kC128, {1}, {C128(0, 3)});
  Expect(1 / i, kF64, {1}, {1.0 / 3}, 0);
  Expect(Exp(i), kF64, {1}, {std::exp(3)}, 1e-15);
  Expect(Sinh(i), kF64, {1}, {std::sinh(3)}, 1e-15);
  Expect(i * 2, kI32, {1}, {6});
  Expect(x * 0.5 / i, kF32, {1}, {0.5});
  Run();
  EXPECT_FALSE(Program({.default_dtype = kI64}).status().ok());
}

TEST_P(DTypeTest, Precision64WidensFloatsAndNothingElse) {
  Expect(program.Buffer("z", Array::Of<C64>({1}, {{1, 2}})), kC128, {1}, {C128(1, 2)}, 0);
  Expect(program.Buffer("n", Array::Scalar<int32_t>(7)), kI32, {}, {7});
  const Variable one = program.Parameter("one", Array::Scalar(1.0F));
  Expect(one * 0.1, kF64, {}, {0.1}, 0);
  Expect(Erfc(one * 5), kF64, {}, {std::erfc(5)}, 2e-15);
  Adam(Backward(one * one));
  Run({.precision = Precision::k64});
  EXPECT_EQ(results["one.step"], Array::Scalar<int64_t>(1));
  EXPECT_EQ(results["one.exp_avg"].dtype(), kF64);
}

TEST_P(DTypeTest, Precision32NarrowsFloatsAndNothingElse) {
  Expect(program.Buffer("z", Array::Scalar(C128(1, 2))), kC64, {}, {C128(1, 2)}, 0);
  Expect(program.Buffer("n", Array::Scalar<int64_t>(16777217)), kI64, {}, {16777217});
  Expect(Sinh(program.Buffer("x", Array::Scalar(89.0))), kF32, {}, {std::sinh(89)});
  Run({.precision = Precision::k32});
}

TEST_P(DTypeTest, MixedPrecisionRoundsOnlyRealProducts) {
  constexpr double kFine = 1 + 0x1p-10;  // 1 in bf16.
  const Tensor a = Given(kF32, {2, 2}, {kFine, 0, 0, kFine}), z = Complex(a, 0);
  Expect(Matmul(a, a), kF32, {2, 2}, {1, 0, 0, 1}, 0);
  Expect(Sum(a), kF32, {}, {2 * kFine}, 0);
  Expect(Matmul(z, z), kC64, {2, 2}, {kFine * kFine, 0, 0, kFine * kFine}, 0);
  Run({.precision = Precision::kBF16Mixed});
}

TEST_P(DTypeTest, CompositesOf16BitsRoundOnce) {
  for (const DType dtype : {kF16, kBF16}) {
    const Tensor x = Given(dtype, {2}, {-3.5, 0.625});
    const auto gelu = [](double v) { return v * std::erfc(-v / std::sqrt(2)) / 2; };
    Expect(Gelu(x), dtype, {2}, {gelu(-3.5), gelu(0.625)}, 0);
    Expect(Sinh(x), dtype, {2}, {std::sinh(-3.5), std::sinh(0.625)}, 0);
    Expect(Std(Given(dtype, {3}, {-512, 0, 512})), dtype, {}, {512}, 0);
  }
  Run();
}

}  // namespace
}  // namespace argand::conformance
