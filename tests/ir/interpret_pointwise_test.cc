// Results that have to be rounded are f32, where a decimal constant names the rounded value.
#include <numbers>

#include "tests/ir/known_values.h"

namespace argand::ir {
namespace {

constexpr float kPi = std::numbers::pi_v<float>;
constexpr float kE = std::numbers::e_v<float>;
constexpr float kLn2 = std::numbers::ln2_v<float>;

TEST(InterpretPointwiseTest, NegFlipsZerosAndWraps) {
  EXPECT_TRUE(Gives("neg %a", {F64s({0, -0.0, 2, kNaN})}, F64s({-0.0, 0, -2, kNaN})));
  EXPECT_TRUE(Gives("neg %a", {C64s({{1, 0}})}, C64s({{-1, -0.0}})));
  EXPECT_TRUE(Gives("neg %a", {I64s({3, INT64_MIN})}, I64s({-3, INT64_MIN})));
  EXPECT_TRUE(Gives("neg %a", {U8s({1})}, U8s({255})));
}

TEST(InterpretPointwiseTest, AbsIsRealAndDoesNotOverflowEarly) {
  EXPECT_TRUE(Gives("abs %a", {F64s({-0.0, -kInf, kNaN})}, F64s({0, kInf, kNaN})));
  EXPECT_TRUE(Gives("abs %a", {I32s({-3, INT32_MIN})}, I32s({3, INT32_MIN})));
  EXPECT_TRUE(Gives("abs %a", {Vector<C128>({{0x3p1000, -0x4p1000}, {kNaN, -kInf}})},
                    F64s({0x5p1000, kInf})));
}

TEST(InterpretPointwiseTest, SignIsZeroAtZeroAndAtARealNaN) {
  EXPECT_TRUE(Gives("sign %a", {F64s({-2, -0.0, kInf, kNaN})}, F64s({-1, 0, 1, 0})));
  EXPECT_TRUE(Gives("sign %a", {I32s({-7, 0, 7})}, I32s({-1, 0, 1})));
  EXPECT_TRUE(Gives("sign %a", {C64s({0, {0x3p-140, 0x4p-140}})}, C64s({0, {0.6, 0.8}})));
}

TEST(InterpretPointwiseTest, FloorGoesDownAndRoundTiesToEven) {
  const Array x = F64s({-1.5, -0.5, -0.0, 0.5, 2.5, 2.75, kNaN});
  EXPECT_TRUE(Gives("floor %a", {x}, F64s({-2, -1, -0.0, 0, 2, 2, kNaN})));
  EXPECT_TRUE(Gives("round %a", {x}, F64s({-2, -0.0, -0.0, 0, 2, 3, kNaN})));
  EXPECT_TRUE(Gives("round %a", {I64s({INT64_MAX})}, I64s({INT64_MAX})));
}

TEST(InterpretPointwiseTest, SqrtFollowsTheSignOfZeroAcrossItsCut) {
  EXPECT_TRUE(Gives("sqrt %a", {F64s({9, -0.0, -1, kInf})}, F64s({3, -0.0, kNaN, kInf})));
  EXPECT_TRUE(Gives("sqrt %a", {I32s({16})}, F32s({4})));
  EXPECT_TRUE(
      Gives("sqrt %a", {C64s({{3, 4}, {-4, 0}, {-4, -0.0}})}, C64s({{2, 1}, {0, 2}, {0, -2}})));
}

TEST(InterpretPointwiseTest, ExpAndExpm1) {
  EXPECT_TRUE(Gives("exp %a", {F32s({0, 1, -kInf, 89, kNaN})}, F32s({1, kE, 0, kInf, kNaN})));
  EXPECT_TRUE(Gives("exp %a", {C64s({{1, -0.0}, {0, 1}})},
                    C64s({{kE, -0.0}, {0.5403023059, 0.8414709848}})));
  EXPECT_TRUE(Gives("expm1 %a", {F64s({-0.0, 1e-30, -kInf})}, F64s({-0.0, 1e-30, -1})));
  // cos(y) - 1 is -y²/2 for a tiny y.
  EXPECT_TRUE(
      Gives("expm1 %a", {C64s({{0, 0x1p-40}, 1})}, C64s({{-0x1p-81, 0x1p-40}, 1.718281828})));
}

TEST(InterpretPointwiseTest, LogAndLog1p) {
  EXPECT_TRUE(Gives("log %a", {F32s({1, 2, -0.0, -1})}, F32s({0, kLn2, -kInf, kNaN})));
  EXPECT_TRUE(
      Gives("log %a", {C64s({{-2, 0}, {-1, -0.0}, 0})}, C64s({{kLn2, kPi}, {0, -kPi}, -kInf})));
  EXPECT_TRUE(Gives("log1p %a", {F64s({-0.0, 1e-30, -1, -2})}, F64s({-0.0, 1e-30, -kInf, kNaN})));
  EXPECT_TRUE(Gives("log1p %a", {C64s({{0, 0x1p-40}, {-3, -0.0}})},
                    C64s({{0x1p-81, 0x1p-40}, {kLn2, -kPi}})));
}

TEST(InterpretPointwiseTest, SinAndCos) {
  const Array x = F32s({-0.0, 1, kInf});
  EXPECT_TRUE(Gives("sin %a", {x}, F32s({-0.0, 0.8414709848, kNaN})));
  EXPECT_TRUE(Gives("cos %a", {x}, F32s({1, 0.5403023059, kNaN})));
  // sin(i) = i (e - 1/e) / 2, and cos(i) = (e + 1/e) / 2.
  EXPECT_TRUE(Gives("sin %a", {C64s({{0, 1}})}, C64s({{0, 1.175201194}})));
  EXPECT_TRUE(Gives("cos %a", {C64s({{0, 1}})}, C64s({{1.543080635, -0.0}})));
}

TEST(InterpretPointwiseTest, TanhAndErfSaturate) {
  const Array x = F32s({-0.0, 1, -200, kInf, kNaN});
  EXPECT_TRUE(Gives("tanh %a", {x}, F32s({-0.0, 0.7615941560, -1, 1, kNaN})));
  EXPECT_TRUE(Gives("erf %a", {x}, F32s({-0.0, 0.8427007929, -1, 1, kNaN})));
  EXPECT_TRUE(Gives("tanh %a", {C64s({{200, 1}, {0, 1}})}, C64s({1, {0, 1.557407725}})));
}

TEST(InterpretPointwiseTest, PartsPassThroughUntouched) {
  const Array z = C64s({{1, 0}, {-0.0, kInf}, {kNaN, -2}});
  const Array re = F32s({1, -0.0, kNaN});
  const Array im = F32s({0, kInf, -2});
  EXPECT_TRUE(Gives("real %a", {z}, re));
  EXPECT_TRUE(Gives("imag %a", {z}, im));
  EXPECT_TRUE(Gives("complex %a, %b", {re, im}, z));
  EXPECT_TRUE(Gives("conj %a", {z}, C64s({{1, -0.0}, {-0.0, -kInf}, {kNaN, 2}})));
  EXPECT_TRUE(Gives("stop_gradient %a", {z}, z));
  EXPECT_TRUE(Gives("conj %a", {re}, re));
  EXPECT_TRUE(Gives("imag %a", {re}, F32s({0, 0, 0})));
}

TEST(InterpretPointwiseTest, RealArithmeticIsIeee754) {
  const std::vector<Array> operands = {F64s({6, -0.0, -0.0, 1, kInf}),
                                       F64s({4, -0.0, 0, -0.0, kInf})};
  EXPECT_TRUE(Gives("add %a, %b", operands, F64s({10, -0.0, 0, 1, kInf})));
  EXPECT_TRUE(Gives("sub %a, %b", operands, F64s({2, 0, -0.0, 1, kNaN})));
  EXPECT_TRUE(Gives("mul %a, %b", operands, F64s({24, 0, -0.0, -0.0, kInf})));
  EXPECT_TRUE(Gives("div %a, %b", operands, F64s({1.5, kNaN, kNaN, -kInf, kNaN})));
}

TEST(InterpretPointwiseTest, ComplexArithmeticDoesNotOverflowEarly) {
  const std::vector<Array> operands = {C64s({{3, 4}}), C64s({{1, 2}})};
  EXPECT_TRUE(Gives("add %a, %b", operands, C64s({{4, 6}})));
  EXPECT_TRUE(Gives("sub %a, %b", operands, C64s({{2, 2}})));
  EXPECT_TRUE(Gives("mul %a, %b", operands, C64s({{-5, 10}})));
  for (float scale : {1.0f, 0x1p70f, 0x1p-80f}) {
    EXPECT_TRUE(Gives("div %a, %b", {C64s({C64(3, 4) * scale}), C64s({C64(1, 2) * scale})},
                      C64s({{2.2, -0.4}})));
  }
}

TEST(InterpretPointwiseTest, IntegerArithmeticWrapsAndBoolArithmeticIsLogic) {
  EXPECT_TRUE(Gives("add %a, %b", {I64s({INT64_MAX}), I64s({1})}, I64s({INT64_MIN})));
  EXPECT_TRUE(Gives("sub %a, %b", {U8s({1}), U8s({3})}, U8s({254})));
  EXPECT_TRUE(Gives("mul %a, %b", {I32s({65537}), I32s({65537})}, I32s({131073})));
  EXPECT_TRUE(Gives("div %a, %b", {I32s({7}), I32s({2})}, F32s({3.5})));
  const std::vector<Array> bools = {Bools({false, true, true}), Bools({false, false, true})};
  EXPECT_TRUE(Gives("add %a, %b", bools, Bools({false, true, true})));
  EXPECT_TRUE(Gives("mul %a, %b", bools, Bools({false, false, true})));
}

TEST(InterpretPointwiseTest, OperandsBroadcastAndPromote) {
  EXPECT_TRUE(Gives("sub %a, %b", {Array::Of<int32_t>({2, 1}, {10, 20}), F32s({1, 2, 3})},
                    Array::Of<float>({2, 3}, {9, 8, 7, 19, 18, 17})));
  // The weak f64 becomes the f32 0.1 before the subtraction.
  EXPECT_TRUE(Gives("sub %a, %b", {F32s({0.1}), Array::Scalar(0.1)}, F32s({0})));
  EXPECT_TRUE(Gives("add %a, %b", {F32s({}), F32s({1})}, F32s({})));
}

TEST(InterpretPointwiseTest, SixteenBitResultsRoundToEven) {
  EXPECT_TRUE(Gives("add %a, %b", {Vector({BFloat16(256.0), BFloat16(258.0)}), I32s({1})},
                    Vector({BFloat16(256.0), BFloat16(260.0)})));
  EXPECT_TRUE(
      Gives("mul %a, %b", {Vector({Float16(256.0)}), I32s({256})}, Vector({Float16(kInf)})));
}

TEST(InterpretPointwiseTest, Pow) {
  EXPECT_TRUE(Gives("pow %a, %b", {F64s({-2, -2, kNaN, 1, -0.0}), F64s({3, 0.5, 0, kNaN, -1})},
                    F64s({-8, kNaN, 1, 1, -kInf})));
  EXPECT_TRUE(Gives("pow %a, %b", {I64s({3, 0, 2, -1}), I64s({39, 0, -1, -3})},
                    I64s({4052555153018976267, 1, 0, -1})));
  EXPECT_TRUE(
      Gives("pow %a, %b", {C64s({0, 0, {1, 2}}), C64s({0, {2, 1}, 2})}, C64s({1, 0, {-3, 4}})));
}

TEST(InterpretPointwiseTest, MaxAndMinKeepNaNsAndOrderZeros) {
  const std::vector<Array> operands = {F64s({1, kNaN, 1, 0, -0.0}), F64s({2, 1, kNaN, -0.0, 0})};
  EXPECT_TRUE(Gives("max %a, %b", operands, F64s({2, kNaN, kNaN, 0, 0})));
  EXPECT_TRUE(Gives("min %a, %b", operands, F64s({1, kNaN, kNaN, -0.0, -0.0})));
  EXPECT_TRUE(Gives("max %a, %b", {U8s({200}), U8s({1})}, U8s({200})));
  EXPECT_TRUE(Gives("min %a, %b", {I32s({-1}), I32s({1})}, I32s({-1})));
}

TEST(InterpretPointwiseTest, Atan2HypotAndCopySign) {
  EXPECT_TRUE(Gives("atan2 %a, %b", {F32s({1, 0, -0.0, -0.0}), F32s({0, -0.0, -1, 0})},
                    F32s({kPi / 2, kPi, -kPi, -0.0})));
  EXPECT_TRUE(Gives("hypot %a, %b", {F64s({0x3p1000, kNaN}), F64s({-0x4p1000, -kInf})},
                    F64s({0x5p1000, kInf})));
  EXPECT_TRUE(
      Gives("copysign %a, %b", {F64s({2, -2, 0}), F64s({-0.0, 1, -1})}, F64s({-2, 2, -0.0})));
}

TEST(InterpretPointwiseTest, QuotAndRemRoundTowardZeroAndNeverTrap) {
  const std::vector<Array> operands = {I64s({-7, 7, 7, INT64_MIN}), I64s({2, -2, 0, -1})};
  EXPECT_TRUE(Gives("quot %a, %b", operands, I64s({-3, -3, 0, INT64_MIN})));
  EXPECT_TRUE(Gives("rem %a, %b", operands, I64s({-1, 1, 7, 0})));
  EXPECT_TRUE(Gives("rem %a, %b", {F64s({-7.5, -4, 1, 1}), F64s({2, 2, 0, kInf})},
                    F64s({-1.5, -0.0, kNaN, 1})));
}

TEST(InterpretPointwiseTest, BitwiseOps) {
  const std::vector<Array> operands = {I32s({0b1100, -1}), I32s({0b1010, 5})};
  EXPECT_TRUE(Gives("and %a, %b", operands, I32s({0b1000, 5})));
  EXPECT_TRUE(Gives("or %a, %b", operands, I32s({0b1110, -1})));
  EXPECT_TRUE(Gives("xor %a, %b", operands, I32s({0b0110, -6})));
}

TEST(InterpretPointwiseTest, OnlyNotEqualHoldsForNaN) {
  const std::vector<Array> operands = {F64s({-1, -0.0, 1, kNaN}), F64s({0})};
  EXPECT_TRUE(Gives("compare eq %a, %b", operands, Bools({false, true, false, false})));
  EXPECT_TRUE(Gives("compare ne %a, %b", operands, Bools({true, false, true, true})));
  EXPECT_TRUE(Gives("compare lt %a, %b", operands, Bools({true, false, false, false})));
  EXPECT_TRUE(Gives("compare le %a, %b", operands, Bools({true, true, false, false})));
  EXPECT_TRUE(Gives("compare gt %a, %b", operands, Bools({false, false, true, false})));
  EXPECT_TRUE(Gives("compare ge %a, %b", operands, Bools({false, true, true, false})));
}

TEST(InterpretPointwiseTest, ComparisonsSeeEveryBit) {
  EXPECT_TRUE(Gives("compare eq %a, %b", {C64s({{1, 2}, 1}), F32s({1})}, Bools({false, true})));
  EXPECT_TRUE(
      Gives("compare lt %a, %b", {I64s({INT64_MAX - 1}), I64s({INT64_MAX})}, Bools({true})));
}

TEST(InterpretPointwiseTest, SelectIgnoresTheOtherSide) {
  EXPECT_TRUE(Gives("select %a, %b, %c", {Bools({true, false}), F64s({-0.0, kNaN}), F64s({kInf})},
                    F64s({-0.0, kInf})));
}

TEST(InterpretPointwiseTest, ConvertTruncatesSaturatesAndWraps) {
  EXPECT_TRUE(
      Gives("convert %a", {F64s({-1.9, kNaN, 1e30, -kInf})}, I64s({-1, 0, INT64_MAX, INT64_MIN})));
  EXPECT_TRUE(Gives("convert %a", {F64s({257.5, -1})}, U8s({1, 255})));
  EXPECT_TRUE(Gives("convert %a", {C64s({-0.0, {0, 1}, kNaN})}, Bools({false, true, true})));
  EXPECT_TRUE(Gives("convert %a", {F64s({0.1, -1e300})}, C64s({0.1, -kInf})));
}

// Each input is just above a tie, which a first rounding to a wider float would make exact.
TEST(InterpretPointwiseTest, ConvertRoundsOnce) {
  EXPECT_TRUE(Gives("convert %a", {I64s({(int64_t{0x1000001} << 36) + 1})}, F32s({0x1000002p36})));
  EXPECT_TRUE(Gives("convert %a", {F64s({257 + 0x1p-40})}, Vector({BFloat16(258.0)})));
}

TEST(InterpretPointwiseTest, CheckIndexPassesIndicesInRange) {
  EXPECT_TRUE(Gives(R"(check_index "label" %a below 3)", {I32s({0, 2})}, I32s({0, 2})));
}

}  // namespace
}  // namespace argand::ir
