// The frontend's composite functions and their gradients, against PyTorch 2.16's values.
#include "tests/conformance/answers.h"

namespace argand::conformance {
namespace {

using enum DType;

class CompositeTest : public AnswerTest {
 protected:
  // 0, 1, 2, ... in row-major order.
  Tensor Ramp(const Shape& shape) {
    std::vector<C128> values(ElementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
    return Given(kF32, shape, values);
  }

  static Tensor Slope(const Tensor& y, const Tensor& x) { return Grad(Sum(Real(y)), x); }
};

INSTANTIATE_TEST_SUITE_P(, CompositeTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());

TEST_P(CompositeTest, RealFunctions) {
  const Tensor x = Given(kF64, {3}, {-1.5, 0.25, 2});
  Expect(Sigmoid(x), kF64, {3}, {0.18242552, 0.5621765, 0.88079708});
  Expect(Slope(Sigmoid(x), x), kF64, {3}, {0.14914645, 0.24613408, 0.10499359});
  Expect(Silu(x), kF64, {3}, {-0.27363829, 0.14054413, 1.7615942});
  Expect(Slope(Silu(x), x), kF64, {3}, {-0.041294154, 0.62371002, 1.0907842});
  Expect(LogSigmoid(x), kF64, {3}, {-1.7014133, -0.57593942, -0.12692801});
  Expect(Slope(LogSigmoid(x), x), kF64, {3}, {0.81757448, 0.4378235, 0.11920292});
  Expect(Gelu(x), kF64, {3}, {-0.1002108, 0.14967658, 1.9544997});
  Expect(Slope(Gelu(x), x), kF64, {3}, {-0.12746919, 0.69537335, 1.0852318});
  Expect(GeluTanh(x), kF64, {3}, {-0.10042842, 0.14967535, 1.9545977});
  Expect(Slope(GeluTanh(x), x), kF64, {3}, {-0.12771079, 0.6953541, 1.0860993});
  Expect(Erfc(x), kF64, {3}, {1.9661051, 0.72367361, 0.004677735});
  Expect(Slope(Erfc(x), x), kF64, {3}, {-0.11893029, -1.0600141, -0.020666985});
  Expect(Tan(x), kF64, {3}, {-14.10142, 0.25534192, -2.1850399});
  Expect(Slope(Tan(x), x), kF64, {3}, {199.85004, 1.0651995, 5.7743992});
  Run();
}

TEST_P(CompositeTest, ComplexFunctions) {
  const Tensor z = Given(kC128, {2}, {{0.5, -2}, {-1, 0.25}});
  const Tensor r = Given(kF32, {2}, {2, 3});
  const Tensor x = Given(kF32, {3}, {-2, 0, kNan});
  Expect(Sigmoid(z), kC128, {2}, {{0.86620562, -0.63901905}, {0.26608192, 0.049244555}});
  Expect(Slope(Sigmoid(z), z), kC128, {2}, {{0.52423879, -0.46802473}, {0.19770736, -0.023038384}});
  Expect(Rsqrt(z), kC128, {2}, {{0.54896189, 0.42861649}, {0.1203454, -0.97757838}});
  Expect(Slope(Rsqrt(z), z), kC128, {2}, {{0.068559063, 0.15438024}, {0.17164235, 0.4458786}});
  Expect(Exp2(z), kC128, {2}, {{0.25944734, -1.3902112}, {0.49251169, 0.086210422}});
  Expect(Slope(Exp2(z), z), kC128, {2}, {{0.17983519, 0.96362095}, {0.34138309, -0.059756511}});
  Expect(Tan(z), kC128, {2}, {{0.030215987, -0.97994085}, {-1.2780381, 0.73241123}});
  Expect(Slope(Tan(z), z), kC128, {2}, {{0.040628936, 0.059219761}, {2.0969551, 1.8720989}});
  Expect(Angle(z), kF64, {2}, {-1.3258177, 2.896614});
  Expect(Slope(Angle(z), z), kC128, {2}, {{0.47058824, 0.11764706}, {-0.23529412, -0.94117647}});
  Expect(Sgn(z), kC128, {2}, {{0.24253563, -0.9701425}, {-0.9701425, 0.24253563}});
  Expect(Slope(Sgn(z), z), kC128, {2}, {{0.45653765, 0.11413441}, {0.057067206, 0.22826882}});
  Expect(Angle(x), kF32, {3}, {3.1415927, 0, kNan});
  Expect(Polar(r, r), kC64, {2}, {{-0.83229369, 1.8185948}, {-2.9699774, 0.42335999}});
  Expect(Slope(Polar(r, r), r), kF32, {2}, {-2.2347417, -1.4133525});
  Expect(ViewAsReal(z), kF64, {2, 2}, {0.5, -2, -1, 0.25});
  Expect(ViewAsComplex(r), kC64, {}, {C128{2, 3}});
  Expect(Adjoint(Unsqueeze(z, 0)), kC128, {2, 1}, {{0.5, 2}, {-1, -0.25}});
  Run();
}

TEST_P(CompositeTest, Division) {
  const Tensor i = Given(kI32, {5}, {7, -7, 7, -7, 6});
  const Tensor j = Given(kI32, {5}, {2, 2, -2, -2, -3});
  const Tensor a = Given(kF64, {5}, {1, -7.5, 7.5, 1, -1});
  const Tensor b = Given(kF64, {5}, {0.1, 2, -2, 0, kInf});
  const Tensor c = Given(kF64, {2}, {2, -2});
  Expect(FloorDivide(i, j), kI32, {5}, {3, -4, -4, 3, -2});
  Expect(Remainder(i, j), kI32, {5}, {1, 1, -1, -1, 0});
  Expect(TruncDivide(i, j), kI32, {5}, {3, -3, -3, 3, -2});
  Expect(Fmod(i, j), kI32, {5}, {1, -1, 1, -1, 0});
  Expect(FloorDivide(a, b), kF64, {5}, {9, -4, -4, kInf, -1});
  Expect(Remainder(a, b), kF64, {5}, {0.1, 0.5, -0.5, kNan, kInf});
  Expect(TruncDivide(a, b), kF64, {5}, {10, -3, -3, kInf, 0});
  Expect(Fmod(a, b), kF64, {5}, {0.1, -1.5, 1.5, kNan, -1});
  Expect(Slope(Remainder(7.5, c), c), kF64, {2}, {-3, 4});
  Expect(FloorDivide(i, 2.5), kF32, {5}, {2, -3, 2, -3, 2});
  Run();
}

TEST_P(CompositeTest, BoundsAndTests) {
  const Tensor x = Given(kF32, {5}, {-1, 0, 0.5, kInf, kNan});
  const Tensor y = Given(kF32, {4}, {-1, 0, 0.5, 2});
  const Tensor low = Given(kF32, {}, {0});
  const Tensor z = Given(kC64, {4}, {{1, kInf}, kNan, {0, 1}, 0});
  const Tensor u = Given(kU8, {2}, {0, 5});
  Expect(Clamp(x, 0, 1), kF32, {5}, {0, 0, 0.5, 1, kNan});
  Expect(Clamp(y, 2, 1), kF32, {4}, {1, 1, 1, 1});
  Expect(ClampMax(y, kNan), kF32, {4}, {kNan, kNan, kNan, kNan});
  Expect(Slope(Clamp(y, 0, 1), y), kF32, {4}, {0, 0, 1, 0});
  Expect(Slope(ClampMin(y, low), low), kF32, {}, {1.5});
  Expect(IsNan(z), kBool, {4}, {0, 1, 0, 0});
  Expect(IsInf(z), kBool, {4}, {1, 0, 0, 0});
  Expect(IsFinite(x), kBool, {5}, {1, 1, 1, 0, 0});
  Expect(IsFinite(u), kBool, {2}, {1, 1});
  Expect(LogicalAnd(y, z), kBool, {4}, {1, 0, 1, 0});
  Expect(LogicalOr(y, low), kBool, {4}, {1, 0, 1, 1});
  Expect(LogicalXor(y, z), kBool, {4}, {0, 1, 0, 1});
  Expect(LogicalNot(x), kBool, {5}, {0, 1, 0, 0, 0});
  Expect(BitwiseNot(u), kU8, {2}, {255, 250});
  Expect(BitwiseNot(u > 0), kBool, {2}, {1, 0});
  Run();
}

TEST_P(CompositeTest, Rearrangements) {
  const Tensor x = Given(kF32, {1, 5}, {0, 1, 2, 3, 4});
  const Tensor m = Given(kF32, {2, 3}, {0, 1, 2, 3, 4, 5});
  const Tensor s = Given(kF32, {}, {9});
  const Tensor e = Given(kF32, {0, 2}, {});
  Expect(Squeeze(x), kF32, {5}, {0, 1, 2, 3, 4});
  Expect(Squeeze(x, 1), kF32, {1, 5}, {0, 1, 2, 3, 4});
  Expect(Flatten(s), kF32, {1}, {9});
  Expect(Flatten(e), kF32, {0}, {});
  Expect(Stack({s, s}), kF32, {2}, {9, 9});
  Expect(Stack({m, -m}, 1), kF32, {2, 2, 3}, {0, 1, 2, 0, -1, -2, 3, 4, 5, -3, -4, -5});
  Expect(SliceAt(m, 1, -1), kF32, {2}, {2, 5});
  Expect(SliceAt(e, 1, 0), kF32, {0}, {});
  Expect(SliceUpdate(x, s, 1, -4, 3), kF32, {1, 5}, {0, 9, 9, 3, 4});
  Expect(SliceUpdate(m, -Slice(m, 1, 1, 3), 1, 0, 9, 2), kF32, {2, 3}, {-1, 1, -2, -4, 4, -5});
  Expect(Slope(SliceUpdate(x, 7, 1, 1, 5, 3), x), kF32, {1, 5}, {1, 0, 1, 1, 0});
  Expect(SliceUpdate(m, 7, 0, 1, 1), kF32, {2, 3}, {0, 1, 2, 3, 4, 5});
  Expect(Pad(x, 1, 2, -3, 7), kF32, {1, 4}, {7, 7, 0, 1});
  Expect(Pad(e, 0, 1, 0), kF32, {1, 2}, {0, 0});
  Expect(Pad(x, -1, 2, 3, PadMode::kReflect), kF32, {1, 10}, {2, 1, 0, 1, 2, 3, 4, 3, 2, 1});
  Expect(Pad(x, -1, -3, 3, PadMode::kReflect), kF32, {1, 5}, {3, 4, 3, 2, 1});
  Expect(Pad(x, -1, 2, -1, PadMode::kReplicate), kF32, {1, 6}, {0, 0, 0, 1, 2, 3});
  Expect(Pad(x, -1, 1, 2, PadMode::kCircular), kF32, {1, 8}, {4, 0, 1, 2, 3, 4, 0, 1});
  Expect(Pad(x, -1, -1, 2, PadMode::kCircular), kF32, {1, 6}, {1, 2, 3, 4, 1, 2});
  Expect(Slope(Pad(x, 1, 2, 3, PadMode::kReflect), x), kF32, {1, 5}, {1, 3, 3, 2, 1});
  Expect(Roll(x, 1, 7), kF32, {1, 5}, {3, 4, 0, 1, 2});
  Expect(Roll(m, -1, -1), kF32, {2, 3}, {1, 2, 0, 4, 5, 3});
  Expect(Roll(e, 0, 1), kF32, {0, 2}, {});
  Expect(Roll(s, 0, 1), kF32, {}, {9});
  Run();
}

TEST_P(CompositeTest, Reductions) {
  const Tensor m = Given(kF32, {2, 3}, {1, 4, -2, 3, 3, 3});
  const Tensor far = Given(kF32, {3}, {1000000, 1000001, 1000002});
  const Tensor z = Given(kC64, {3}, {{1, 2}, {0, -1}, 3});
  const Tensor w = Given(kF32, {3}, {1, 2, 0.5});
  const Tensor odd = Given(kF32, {3, 3}, {-kInf, -kInf, -kInf, 1, kInf, 0, 2, kNan, kNan});
  const Tensor e = Given(kF32, {2, 0}, {});
  Expect(Variance(m, 1), kF32, {2}, {9, 0});
  Expect(Variance(far), kF32, {}, {1});
  Expect(Variance(z, 0, true, 0), kF32, {1}, {3.1111112});
  Expect(Variance(w, 0, false, 5), kF32, {}, {kInf});
  Expect(Variance(e, 1), kF32, {2}, {kNan, kNan});
  // The variance's Hessian is 2 (I - 1/n) / (n - 1), of which this is the first row.
  Expect(Slope(Slice(Slope(Variance(w), w), 0, 0, 1), w), kF32, {3}, {2.0 / 3, -1.0 / 3, -1.0 / 3});
  Expect(Slope(Std(m, 1), m), kF32, {2, 3}, {0, 0.5, -0.5, 0, 0, 0});
  Expect(Slope(Std(z), z), kC64, {3},
         {{-0.077151686, 0.38575837}, {-0.30860671, -0.30860671}, {0.38575837, -0.077151679}});
  Expect(ArgMin(m, 1), kI64, {2}, {2, 0});
  Expect(ArgMax(odd, 1), kI64, {3}, {0, 1, 1});
  Expect(ArgMin(odd, 0, true), kI64, {1, 3}, {0, 2, 2});
  Expect(Any(m < 0, 1), kBool, {2}, {1, 0});
  Expect(All(m > 0, 1), kBool, {2}, {0, 1});
  Expect(Any(e, 1), kBool, {2}, {0, 0});
  Expect(All(e), kBool, {}, {1});
  Expect(LogSumExp(odd, 1), kF32, {3}, {-kInf, kInf, kNan});
  Expect(LogSumExp(z), kC64, {}, {C128{2.9736238, 0.083431728}});
  Expect(LogSumExp(e, 1), kF32, {2}, {-kInf, -kInf});
  Expect(LayerNorm(m, 1, {.weight = w, .bias = w}), kF32, {2, 3},
         {1, 4.4494877, -0.11237192, 1, 2, 0.5});
  Expect(Slope(LayerNorm(m, 1, {.weight = w, .eps = 1}), m), kF32, {2, 3},
         {-0.062994093, 0.071993202, -0.0089991391, -0.16666675, 0.83333325, -0.66666675});
  Run();
}

TEST_P(CompositeTest, Einsum) {
  const Tensor z = Given(kC64, {2, 2}, {{0, 1}, 2, 3, {1, -1}});
  const Tensor i = Given(kI32, {2}, {1, 2});
  Expect(Einsum("ij,jk", {Ramp({2, 3}), Ramp({3, 2})}), kF32, {2, 2}, {10, 13, 28, 40});
  Expect(Einsum("ba", {Ramp({2, 3})}), kF32, {3, 2}, {0, 3, 1, 4, 2, 5});
  Expect(Einsum("ii", {Ramp({3, 3})}), kF32, {}, {12});
  Expect(Einsum("iji->ji", {Ramp({2, 3, 2})}), kF32, {3, 2}, {0, 7, 2, 9, 4, 11});
  Expect(Einsum("iii->i", {Ramp({2, 2, 2})}), kF32, {2}, {0, 7});
  Expect(Einsum("i,j", {Ramp({2}), Ramp({3})}), kF32, {2, 3}, {0, 0, 0, 0, 1, 2});
  Expect(Einsum("bij,bkj->kbi", {Ramp({2, 2, 3}), Ramp({2, 2, 3})}), kF32, {2, 2, 2},
         {5, 14, 149, 212, 14, 50, 212, 302});
  Expect(Einsum("...i, ...i -> ...", {Ramp({2, 1, 3}), Ramp({2, 3})}), kF32, {2, 2},
         {5, 14, 14, 50});
  Expect(Einsum("i...->i", {Ramp({2, 2, 2})}), kF32, {2}, {6, 22});
  Expect(Einsum("ij,ij->j", {Ramp({2, 1}), Ramp({2, 3})}), kF32, {3}, {3, 4, 5});
  Expect(Einsum("ab,cd,bc,d->a", {Ramp({2, 3}), Ramp({4, 2}), Ramp({3, 4}), Ramp({2})}), kF32, {2},
         {422, 1304});
  Expect(Einsum("ij,jk->ik", {Ramp({2, 0}), Ramp({0, 2})}), kF32, {2, 2}, {0, 0, 0, 0});
  Expect(Einsum(",i", {Ramp({}), Ramp({2})}), kF32, {2}, {0, 0});
  Expect(Einsum("aB,Bc,C", {Ramp({1, 2}), Ramp({2, 2}), Ramp({2})}), kF32, {2, 1, 2}, {0, 0, 2, 3});
  Expect(Einsum("ij,kj", {z, Conj(z)}), kC64, {2, 2}, {5, {2, 5}, {2, -5}, 11});
  Expect(Slope(Einsum("ij,ji", {z, z}), z), kC64, {2, 2}, {{0, -2}, 6, 4, {2, 2}});
  Expect(Einsum("i,i", {i, i}), kI32, {}, {5});
  Run();
}

void ExpectMistake(Tensor (*build)(const Tensor&), const std::string& message) {
  Program program;
  EXPECT_FALSE(build(program.Input("x", kF32, {2, 3})).ok()) << message;
  EXPECT_THAT(program.status().ToString(), testing::HasSubstr(message));
}

#define EXPECT_MISTAKE(call, message) ExpectMistake([](const Tensor& x) { return call; }, message)

TEST(CompositeMistakeTest, NamesTheFunctionAndTheRule) {
  EXPECT_MISTAKE(Einsum("ij,ij", {x}), "einsum: 'ij,ij' is for 2 operands");
  EXPECT_MISTAKE(Einsum("i.j", {x}), "'i.j' does not label the axes of f32[2,3]");
  EXPECT_MISTAKE(Einsum("ijk...", {x}), "does not label");
  EXPECT_MISTAKE(Einsum("ij,jk", {x, x}), "'j' has the size 3, but also 2");
  EXPECT_MISTAKE(Einsum("ii", {x}), "'i' has the size 2, but also 3");
  EXPECT_MISTAKE(Einsum("ij->ii", {x}), "may name only the operands' labels, each once");
  EXPECT_MISTAKE(Einsum("ij,ij", {x, Tensor()}), "before it was given a value");
  EXPECT_MISTAKE(Addmv(x, x, x), "addmv: needs a matrix and a vector");
  EXPECT_MISTAKE(Addmm(x, x, Transpose(x)), "does not broadcast to f32[2,2]");
  EXPECT_MISTAKE(Addmm(Sum(x), x, Transpose(x), {.alpha = x}), "must be 0-d");
  EXPECT_MISTAKE(Pad(x, 1, 3, 0, PadMode::kReflect), "needs 4 elements");
  EXPECT_MISTAKE(Pad(x, 1, -2, -2), "cannot be padded by -2 and -2");
  EXPECT_MISTAKE(Pad(x, 1, INT64_MAX, 1), "cannot be padded");
  EXPECT_MISTAKE(SliceAt(x, 0, 2), "has no position 2");
  EXPECT_MISTAKE(SliceUpdate(x, x, 2, 0, 1), "has no axis 2");
  EXPECT_MISTAKE(SliceUpdate(x, C128(0, 1), 0, 0, 1), "slice_update");
  EXPECT_MISTAKE(Flatten(x, 1, 0), "axis 1 comes after axis 0");
  EXPECT_MISTAKE(Stack({x, Sum(x)}), "the shapes must be equal");
  EXPECT_MISTAKE(ViewAsComplex(x), "last axis of size 2");
  EXPECT_MISTAKE(Gelu(Complex(x, x)), "gelu: is not defined for complex numbers");
  EXPECT_MISTAKE(FloorDivide(x, C128(0, 1)), "takes integers and floats");
  EXPECT_MISTAKE(Convert(Complex(x, x), kF32), "convert");
}

}  // namespace
}  // namespace argand::conformance
