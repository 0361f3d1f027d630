// Compares each function with the C library's long double one.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "tests/codegen/math/math_module.h"

namespace argand {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Exact = long double;

constexpr int kSamplesPerRange = 20000;
constexpr int kVectorWidths[] = {1, 3, 16};
constexpr int kCommonWidth = 48;

struct Function {
  std::string name;
  std::string op;
  double max_ulp;
  Exact (*unary)(Exact) = nullptr;
  Exact (*binary)(Exact, Exact) = nullptr;

  int arity() const { return unary ? 1 : 2; }
  Exact operator()(Exact x, Exact y) const { return unary ? unary(x) : binary(x, y); }
};

void PrintTo(const Function& function, std::ostream* stream) { *stream << function.name; }

std::vector<Function> Functions() {
  return {
      {"exp", "math.exp", 1.5, expl},
      {"expm1", "math.expm1", 2.5, expm1l},
      {"log", "math.log", 2, logl},
      {"log1p", "math.log1p", 2, log1pl},
      {"sin", "math.sin", 2, sinl},
      {"cos", "math.cos", 2, cosl},
      {"tanh", "math.tanh", 3, tanhl},
      {"erf", "math.erf", 2.5, erfl},
      {"atan2", "math.atan2", 2.5, nullptr, atan2l},
      {"pow", "math.powf", 2.5, nullptr, powl},
      {"fmod", "arith.remf", 0, nullptr, fmodl},
      {"hypot", "arith.maxnumf", 1.5, nullptr, hypotl},
  };
}

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
class Arguments {
 public:
  explicit Arguments(int arity) {
    AddSpecialValues();
    AddRandomValues();
    arity == 1 ? AddHardAngles() : AddHardPairs();
    while (x.size() % kCommonWidth != 0) Add(1, 1);
  }

  std::vector<T> x;
  std::vector<T> y;

 private:
  using Limits = std::numeric_limits<T>;

  void Add(T first, T second) {
    x.push_back(first);
    y.push_back(second);
  }

  T AnyBits() { return std::bit_cast<T>(static_cast<BitsOf<T>>(random_())); }
  T Uniform(Exact low, Exact high) {
    return low + (high - low) * std::ldexp(static_cast<Exact>(random_()), -64);
  }

  // All pairs of special values and thresholds, with their neighbours and in both signs.
  void AddSpecialValues() {
    const Exact ln2 = std::numbers::ln2_v<Exact>;
    std::vector<T> values = {Limits::quiet_NaN()};
    for (T value : std::initializer_list<Exact>{0,
                                                Limits::min(),
                                                Limits::max(),
                                                0.5,
                                                1,
                                                2,
                                                3,
                                                4,
                                                6,
                                                10,
                                                20,
                                                40,
                                                0x1p-60,
                                                0x1p18,
                                                0x1p40,
                                                1 / Limits::epsilon(),
                                                2 / Limits::epsilon(),
                                                ln2 / 2,
                                                sqrtl(2),
                                                sqrtl(0.5),
                                                logl(Limits::max()),
                                                logl(Limits::min()),
                                                logl(Limits::denorm_min()) - ln2}) {
      for (T near : {std::nextafter(value, T{0}), value, std::nextafter(value, 2 * value + 1)}) {
        values.insert(values.end(), {near, -near});
      }
    }
    for (T first : values) {
      for (T second : values) Add(first, second);
    }
  }

  void AddRandomValues() {
    for (int i = 0; i < kSamplesPerRange; ++i) {
      Add(AnyBits(), AnyBits());
      for (Exact limit :
           std::initializer_list<Exact>{4 * Limits::min(), 0.5, 1.5, 7, 110, 750, 0x1p19, 0x1p41}) {
        Add(Uniform(-limit, limit), Uniform(-limit, limit));
      }
    }
  }

  // The floats nearest to multiples of pi/2, small and large.
  void AddHardAngles() {
    const Exact half_pi = std::numbers::pi_v<Exact> / 2;
    for (int n = 1; n <= kSamplesPerRange; ++n) {
      Add(n * half_pi, 0);
      Add(std::round(std::exp2(Uniform(14, 42))) * half_pi, 0);
    }
    // Of all floats and doubles, these cancel the most bits.
    Add(sizeof(T) == 4 ? std::ldexp(16367173.0, 72) : std::ldexp(6381956970095103.0, 797), 0);
  }

  void AddHardPairs() {
    for (int i = 0; i < kSamplesPerRange; ++i) {
      // Powers near overflow and underflow, which magnify the error of the logarithm most.
      for (T base : {Uniform(0.5, 2), Uniform(0.999, 1.001), std::abs(AnyBits())}) {
        Add(base, Uniform(logl(Limits::denorm_min()), logl(Limits::max())) / logl(base));
      }
      Add(Uniform(-3, 0), std::round(Uniform(-50, 50)));
      // Quotients that are nearly whole.
      T divisor = AnyBits();
      Add(divisor * std::round(std::exp2(Uniform(0, 60))), divisor);
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): runs must repeat.
};

// Infinite if a NaN, a sign, an exact zero or an exact infinity is wrong.
template <typename T>
double UlpError(T actual, Exact expected) {
  using Limits = std::numeric_limits<T>;
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (std::isnan(expected)) return std::isnan(actual) ? 0 : kWrong;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(expected)) return kWrong;
  if (expected == 0 || std::isinf(static_cast<T>(expected))) {
    return actual == static_cast<T>(expected) ? 0 : kWrong;
  }
  int exponent = std::max(std::ilogb(expected) + 1, Limits::min_exponent);
  return std::ldexp(std::abs(actual - expected), Limits::digits - exponent);
}

template <typename T>
std::vector<T> Apply(HostProgram::Kernel kernel, int width, const Arguments<T>& arguments) {
  std::vector<T> results(arguments.x.size());
  for (size_t i = 0; i < results.size(); i += width) {
    kernel(&arguments.x[i], &arguments.y[i], &results[i]);
  }
  return results;
}

template <typename T>
bool SameResult(T a, T b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<BitsOf<T>>(a) == std::bit_cast<BitsOf<T>>(b);
}

// C99 prescribes the result exactly for these arguments.
bool IsSpecial(Exact x) { return x == 0 || !std::isfinite(x); }

template <typename T>
void ExpectAccurate(const Function& function, const Arguments<T>& arguments,
                    const std::vector<T>& results) {
  std::vector<double> errors(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    T x = arguments.x[i];
    T y = arguments.y[i];
    Exact expected = function(x, y);
    errors[i] = UlpError(results[i], expected);
    bool special = IsSpecial(x) || (function.binary && IsSpecial(y));
    if (special) EXPECT_TRUE(SameResult<T>(results[i], expected)) << "x = " << x << ", y = " << y;
  }
  size_t worst = std::ranges::max_element(errors) - errors.begin();
  EXPECT_LE(errors[worst], function.max_ulp)
      << std::hexfloat << "x = " << arguments.x[worst] << ", y = " << arguments.y[worst]
      << ", result = " << results[worst];
  testing::Test::RecordProperty("worst_ulp", std::to_string(errors[worst]));
}

std::string VectorType(int width, const std::string& element) {
  return "vector<" + std::to_string(width) + "x" + element + ">";
}

template <typename T>
void ExpectAccurateAtEveryWidth(const Function& function, const std::string& type) {
  auto name = [](int width) { return "vector" + std::to_string(width); };
  std::string source = KernelSource("scalar", function.op, function.arity(), type);
  for (int width : kVectorWidths) {
    source += KernelSource(name(width), function.op, function.arity(), VectorType(width, type));
  }
  HostProgram program(*ParseAndExpand(source));
  Arguments<T> arguments(function.arity());
  std::vector<T> scalar = Apply(program.Find("scalar"), 1, arguments);
  ExpectAccurate(function, arguments, scalar);
  for (int width : kVectorWidths) {
    std::vector<T> lanes = Apply(program.Find(name(width)), width, arguments);
    size_t differs = std::ranges::mismatch(scalar, lanes, SameResult<T>).in1 - scalar.begin();
    EXPECT_EQ(differs, scalar.size()) << std::hexfloat << "x = " << arguments.x[differs]
                                      << ", y = " << arguments.y[differs] << ", width " << width;
  }
}

class MathFunctionTest : public testing::TestWithParam<Function> {};

TEST_P(MathFunctionTest, IsAccurateAndIndependentOfWidthInF32) {
  ExpectAccurateAtEveryWidth<float>(GetParam(), "f32");
}

TEST_P(MathFunctionTest, IsAccurateAndIndependentOfWidthInF64) {
  ExpectAccurateAtEveryWidth<double>(GetParam(), "f64");
}

TEST_P(MathFunctionTest, CompilesToSelfContainedExactlyRoundedPtx) {
  const Function& function = GetParam();
  std::string ptx = CompileToPtx(
      *ParseAndExpand(KernelSource("single", function.op, function.arity(), "vector<4xf32>") +
                      KernelSource("twice", function.op, function.arity(), "f64")));
  EXPECT_THAT(ptx, HasSubstr("fma.rn.f32"));
  EXPECT_THAT(ptx, HasSubstr("fma.rn.f64"));
  // ptxas may fuse a product that names no rounding mode.
  for (const char* unwanted : {".extern", ".approx", "div.full", ".ftz", ".local", "mul.f"}) {
    EXPECT_THAT(ptx, Not(HasSubstr(unwanted)));
  }
}

INSTANTIATE_TEST_SUITE_P(, MathFunctionTest, testing::ValuesIn(Functions()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace argand
