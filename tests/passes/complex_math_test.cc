// Interprets each lowered complex function, and compares it with std::complex<long double>.
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"

#include "tests/ir/test_module.h"

namespace argand::passes {
namespace {

using Exact = std::complex<long double>;

constexpr long double kInf = std::numeric_limits<long double>::infinity();
constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();
constexpr int kSamples = 2000;
// In units of the type's epsilon times the result's modulus.
constexpr int kTolerance = 4;

struct Function {
  std::string op;
  Exact (*exact)(Exact);
};

// Identities that keep the digits which the real parts of exp(z) - 1 and log(1 + z) lose near 0.
Exact ExactExpm1(Exact z) {
  if (!(std::abs(z) < 0.5L)) return std::exp(z) - 1.0L;
  return {(2.0L * std::exp(z / 2.0L) * std::sinh(z / 2.0L)).real(), std::exp(z).imag()};
}

Exact ExactLog1p(Exact z) {
  const Exact log = std::log(1.0L + z);
  if (!(std::abs(z) < 0.5L)) return log;
  return {2 * std::atanh(z / (2.0L + z)).real(), log.imag()};
}

const Function kFunctions[] = {
    {"neg", [](Exact z) { return -z; }},
    {"conj", [](Exact z) { return std::conj(z); }},
    {"sign", [](Exact z) { return z == 0.0L ? z : z / std::abs(z); }},
    {"sqrt", [](Exact z) { return std::sqrt(z); }},
    {"exp", [](Exact z) { return std::exp(z); }},
    {"expm1", ExactExpm1},
    {"log", [](Exact z) { return std::log(z); }},
    {"log1p", ExactLog1p},
    {"sin", [](Exact z) { return std::sin(z); }},
    {"cos", [](Exact z) { return std::cos(z); }},
    {"tanh", [](Exact z) { return std::tanh(z); }},
};

template <typename Real>
class ComplexMathTest : public testing::Test {
 protected:
  using Complex = std::complex<Real>;
  using Limits = std::numeric_limits<Real>;
  using Numbers = std::vector<Complex>;

  // Lowers, simplifies and interprets a fusion whose `body` computes %result from %z and %w. In the
  // body, $0 is their type, $1 that of a part, and $2 that of a comparison.
  static Numbers Run(const std::string& body, const Numbers& z, const Numbers& w) {
    const Shape shape = {std::ssize(z)};
    const std::string program = R"(
      func.func @f(%a: $0 {argand.input = "z"}, %b: $0 {argand.input = "w"})
          -> ($0 {argand.output = "result"}) {
        %out = argand.fusion "k" loop over [$3] reducing [] (%a, %b) : ($0, $0) -> $0 {
        ^bb0(%z: $0, %w: $0):
          )" + body + R"(
          argand.yield %result : $0
        }
        return %out : $0
      })";
    const absl::StatusOr<NamedArrays> outputs =
        ir::InterpretText(absl::Substitute(program, ir::TypeText(DTypeOf<Complex>(), shape),
                                           ir::TypeText(DTypeOf<Real>(), shape),
                                           ir::TypeText(DType::kBool, shape), z.size()),
                          {{"z", Array::Of(shape, z)}, {"w", Array::Of(shape, w)}},
                          "func.func(lower-complex,simplify)");
    EXPECT_TRUE(outputs.ok()) << outputs.status();
    if (!outputs.ok()) return Numbers(z.size());
    const auto result = outputs->at("result").values<Complex>();
    return {result.begin(), result.end()};
  }

  static Numbers Unary(const std::string& op, const Numbers& z) {
    return Run("%result = argand." + op + " %z : $0", z, z);
  }

  static Numbers Binary(const std::string& op, const Numbers& z, const Numbers& w) {
    return Run("%result = argand." + op + " %z, %w : $0", z, w);
  }

  static bool IsNear(Real actual, long double exact, long double scale) {
    const Real rounded = static_cast<Real>(exact);
    if (std::isnan(rounded)) return std::isnan(actual);
    if (std::isinf(rounded)) return actual == rounded;
    return std::abs(actual - exact) <=
           kTolerance * (Limits::epsilon() * std::min<long double>(scale, Limits::max()) +
                         Limits::denorm_min());
  }

  static testing::AssertionResult IsNear(Complex actual, Exact exact, long double condition = 1) {
    const long double scale = condition * std::fmax(std::abs(exact.real()), std::abs(exact.imag()));
    if (IsNear(actual.real(), exact.real(), scale) && IsNear(actual.imag(), exact.imag(), scale)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "got " << actual << ", not " << exact;
  }

  // Each part is ±2^e for an e in [low, high).
  Numbers Random(double low, double high) {
    std::uniform_real_distribution<double> exponent(low, high);
    const auto part = [&] {
      const Real size = std::exp2(exponent(random_));
      return random_() % 2 == 0 ? size : -size;
    };
    Numbers numbers;
    for (int i = 0; i < kSamples; ++i) numbers.push_back({part(), part()});
    return numbers;
  }

  // Everything, ordinary numbers, subnormals and the largest.
  std::vector<Numbers> RandomRanges() {
    const int least = Limits::min_exponent - Limits::digits;
    const double most = Limits::max_exponent - 0.001;
    return {Random(least, most), Random(-4, 4), Random(least, Limits::min_exponent + 2),
            Random(most - 2, most)};
  }

  static Numbers Grid(const std::vector<Real>& sizes) {
    Numbers grid;
    for (Real x : sizes) {
      for (Real y : sizes) grid.insert(grid.end(), {{x, y}, {-x, y}, {x, -y}, {-x, -y}});
    }
    return grid;
  }

  static Numbers FiniteGrid() { return Grid({0, Limits::min(), 0.5, 1, 2, Limits::max()}); }

  std::mt19937 random_{1};
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(ComplexMathTest, Reals);

TYPED_TEST(ComplexMathTest, FunctionsAreAccurateOverTheWholeRange) {
  for (const auto& z : this->RandomRanges()) {
    for (const auto& [op, exact] : kFunctions) {
      const auto result = this->Unary(op, z);
      for (size_t i = 0; i < z.size(); ++i) {
        ASSERT_TRUE(this->IsNear(result[i], exact(z[i]))) << op << z[i];
      }
    }
  }
}

TYPED_TEST(ComplexMathTest, FunctionsKeepSignedZerosAndBranchCuts) {
  const auto z = this->FiniteGrid();
  for (const auto& [op, exact] : kFunctions) {
    const auto result = this->Unary(op, z);
    for (size_t i = 0; i < z.size(); ++i) {
      const Exact expected = exact(z[i]);
      ASSERT_TRUE(this->IsNear(result[i], expected)) << op << z[i];
      ASSERT_EQ(std::signbit(result[i].imag()), std::signbit(expected.imag())) << op << z[i];
    }
  }
}

TYPED_TEST(ComplexMathTest, FunctionsTreatInfinitiesAndNaNsAsC99Does) {
  const auto z = this->Grid({0, 1, 2, kInf, kNaN});
  for (const auto& [op, exact] : kFunctions) {
    const auto result = this->Unary(op, z);
    for (size_t i = 0; i < z.size(); ++i) {
      Exact expected = exact(z[i]);
      // C99 leaves open the sign of a part that comes with a NaN.
      if (std::isnan(expected.imag()))
        expected.real(std::copysign(expected.real(), result[i].real()));
      if (std::isnan(expected.real()))
        expected.imag(std::copysign(expected.imag(), result[i].imag()));
      ASSERT_TRUE(this->IsNear(result[i], expected)) << op << z[i];
    }
  }
}

TYPED_TEST(ComplexMathTest, ExponentialsOverflowNoEarlierThanTheirValues) {
  const TypeParam edge = std::log(TestFixture::Limits::max()) + 0.25;
  const typename TestFixture::Numbers z = {{edge, 0.8}, {edge + 9, 1e-9}, {0.8, edge + 0.5f}};
  for (const auto& [op, exact] : kFunctions) {
    const auto result = this->Unary(op, z);
    for (size_t i = 0; i < z.size(); ++i) {
      EXPECT_TRUE(this->IsNear(result[i], exact(z[i]))) << op << z[i];
    }
  }
}

TYPED_TEST(ComplexMathTest, LogKeepsItsSmallRealPartNearTheUnitCircle) {
  auto z = this->Random(-4, 4);
  const auto offsets = this->Random(4 - TestFixture::Limits::digits, -2);
  for (size_t i = 0; i < z.size(); ++i) z[i] *= (1 + offsets[i].real()) / std::abs(z[i]);
  const auto result = this->Unary("log", z);
  for (size_t i = 0; i < z.size(); ++i) {
    const long double exact = std::log(Exact(z[i])).real();
    ASSERT_TRUE(this->IsNear(result[i].real(), exact, std::abs(exact))) << z[i];
  }
}

TYPED_TEST(ComplexMathTest, ModulusIsAccurateOverTheWholeRange) {
  for (const auto& z : this->RandomRanges()) {
    const auto result = this->Run(R"(%r = argand.abs %z : ($0) -> $1
                                     %result = argand.convert %r : ($1) -> $0)",
                                  z, z);
    for (size_t i = 0; i < z.size(); ++i) {
      ASSERT_TRUE(this->IsNear(result[i], std::abs(Exact(z[i])))) << z[i];
    }
  }
}

TYPED_TEST(ComplexMathTest, DivisionIsAccurateOverTheWholeRange) {
  for (const auto& z : this->RandomRanges()) {
    for (const auto& w : this->RandomRanges()) {
      const auto result = this->Binary("div", z, w);
      for (size_t i = 0; i < z.size(); ++i) {
        const Exact exact = Exact(z[i]) / Exact(w[i]);
        if (std::abs(exact) > TestFixture::Limits::max()) {
          ASSERT_GT(std::abs(Exact(result[i])), TestFixture::Limits::max()) << z[i] << w[i];
        } else {
          ASSERT_TRUE(this->IsNear(result[i], exact)) << z[i] << " / " << w[i];
        }
      }
    }
  }
}

TYPED_TEST(ComplexMathTest, ArithmeticAgreesWhicheverPartsAreKnownToBeZero) {
  const auto z = this->Random(-2, 2);
  const auto w = this->Random(-2, 2);
  const std::pair<std::string, Exact (*)(Exact, Exact)> operations[] = {
      {"add", [](Exact a, Exact b) { return a + b; }},
      {"sub", [](Exact a, Exact b) { return a - b; }},
      {"mul", [](Exact a, Exact b) { return a * b; }},
      {"div", [](Exact a, Exact b) { return a / b; }},
      {"pow", [](Exact a, Exact b) { return std::pow(a, b); }}};
  const auto keep = [](const std::string& name, int parts) {
    return absl::Substitute(R"(
      %$0_re = argand.real %$0 : ($$0) -> $$1
      %$0_im = argand.imag %$0 : ($$0) -> $$1
      %$0_zero = argand.constant dense<0.0> : $$1
      %$0_kept = argand.complex %$0_$1, %$0_$2 : ($$1, $$1) -> $$0
      )",
                            name, parts & 1 ? "re" : "zero", parts & 2 ? "im" : "zero");
  };
  const auto kept = [](Exact v, int parts) {
    return Exact(parts & 1 ? v.real() : 0, parts & 2 ? v.imag() : 0);
  };
  for (const auto& [op, exact] : operations) {
    for (int kinds = 0; kinds < 9; ++kinds) {
      const int z_parts = 1 + kinds / 3, w_parts = 1 + kinds % 3;
      const auto result = this->Run(keep("z", z_parts) + keep("w", w_parts) + "%result = argand." +
                                        op + " %z_kept, %w_kept : $0",
                                    z, w);
      for (size_t i = 0; i < z.size(); ++i) {
        const Exact a = kept(z[i], z_parts), b = kept(w[i], w_parts);
        const long double condition = op == "pow" ? 1 + std::abs(b * std::log(a)) : 1;
        ASSERT_TRUE(this->IsNear(result[i], exact(a, b), condition)) << op << a << b;
      }
    }
  }
}

TYPED_TEST(ComplexMathTest, ArithmeticHasTheKnownAnswers) {
  struct Row {
    std::string op;
    Exact z, w, expected;
  };
  const Row rows[] = {
      {"div", Exact(3, 4) * 0x1p70L, Exact(1, 2) * 0x1p70L, {2.2L, -0.4L}},
      {"div", Exact(3, 4) * 0x1p-80L, Exact(1, 2) * 0x1p-80L, {2.2L, -0.4L}},
      {"div", {1, -2}, 0, {kInf, -kInf}},
      {"div", 1, 0, {kInf, kNaN}},
      {"div", 0, 0, {kNaN, kNaN}},
      {"div", {1, 2}, {3, kInf}, 0},
      {"div", {kInf, 1}, {1, 1}, {kInf, -kInf}},
      {"div", {1, 2}, {3, kNaN}, {kNaN, kNaN}},
      {"mul", {kInf, 0}, {1, 0}, {kInf, kNaN}},
      {"pow", 0, 0, 1},
      {"pow", 0, {2, 1}, 0},
      {"pow", 0, -1, {kInf, kNaN}},
      {"pow", {-4, -0.0L}, 0.5, {0, -2}},
  };
  for (const auto& [op, z, w, expected] : rows) {
    using Complex = typename TestFixture::Complex;
    EXPECT_TRUE(this->IsNear(this->Binary(op, {Complex(z)}, {Complex(w)})[0], expected))
        << op << z << w;
  }
}

TYPED_TEST(ComplexMathTest, TanhAndSigmoidSaturate) {
  const auto tanh = this->Unary("tanh", {{200, 1}, {-400, 1}});
  EXPECT_TRUE(this->IsNear(tanh[0], 1));
  EXPECT_TRUE(this->IsNear(tanh[1], -1));
  const auto sigmoid = this->Run(R"(%minus = argand.neg %z : $0
                                    %exp = argand.exp %minus : $0
                                    %sum = argand.add %w, %exp : $0
                                    %result = argand.div %w, %sum : $0)",
                                 {-500}, {1});
  EXPECT_TRUE(this->IsNear(sigmoid[0], std::exp(-500.0L)));
}

TYPED_TEST(ComplexMathTest, AKnownZeroKeepsItsSideOfABranchCutAndItsNaN) {
  const std::string x = R"(%re = argand.real %z : ($0) -> $1
                           %x = argand.convert %re : ($1) -> $0
                          )";
  const std::string root = "\n%result = argand.sqrt %y : $0";
  EXPECT_TRUE(
      this->IsNear(this->Run(x + "%y = argand.conj %x : $0" + root, {-4}, {0})[0], {0, -2}));
  EXPECT_TRUE(
      this->IsNear(this->Run(x + "%y = argand.sub %x, %w : $0" + root, {1}, {5})[0], {0, 2}));
  const std::string times_zero = R"(%zero = argand.constant dense<(0.0, 0.0)> : $0
                                    %result = argand.mul %x, %zero : $0)";
  EXPECT_TRUE(std::isnan(this->Run(x + times_zero, {kInf}, {0})[0].real()));
}

TYPED_TEST(ComplexMathTest, ComparisonsSeeBothParts) {
  using Numbers = typename TestFixture::Numbers;
  const Numbers z = {{1, 2}, {1, 2}, {0, 2}, {0, 0}};
  const Numbers w = {{1, 2}, {1, 3}, {5, 2}, {4, 4}};
  const auto where = [&](const std::string& condition) {
    return this->Run("%c = argand." + condition + R"( -> $2
                     %minus = argand.neg %w : $0
                     %result = argand.select %c, %w, %minus : ($2, $0, $0) -> $0)",
                     z, w);
  };
  EXPECT_EQ(where("compare eq %z, %w : ($0, $0)"), (Numbers{w[0], -w[1], -w[2], -w[3]}));
  EXPECT_EQ(where("compare ne %z, %w : ($0, $0)"), (Numbers{-w[0], w[1], w[2], w[3]}));
  EXPECT_EQ(where("convert %z : ($0)"), (Numbers{w[0], w[1], w[2], -w[3]}));
}

}  // namespace
}  // namespace argand::passes
