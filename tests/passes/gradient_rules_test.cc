// Checks each gradient rule against central differences, and against known answers at the points
// where those say nothing.
#include <random>
#include <set>

#include "gtest/gtest.h"
#include "mlir/Pass/PassManager.h"

#include "ir/convolution.h"
#include "ir/fft.h"
#include "ir/interpreter/interpreter.h"
#include "ir/signature.h"
#include "passes/passes.h"

namespace argand::passes {
namespace {

using ir::Reduction;
using ir::Transform;
using ir::Val;
using Formula = std::function<Val(Val a, Val b)>;

struct Case {
  const char* op;
  Val (*formula)(Val a, Val b);
};

// a is [2,3] and b is [3]. Their parts lie in ±[0.6, 1.2].
constexpr Case kRealCases[] = {
    {"floor", [](Val a, Val) { return Floor(a); }},
    {"round", [](Val a, Val) { return Round(a); }},
    {"erf", [](Val a, Val) { return Erf(a); }},
    {"complex", [](Val a, Val b) { return Complex(a, b); }},
    {"max", [](Val a, Val b) { return Max(a, b); }},
    {"min", [](Val a, Val b) { return Min(a, b); }},
    {"atan2", [](Val a, Val b) { return Atan2(a, b); }},
    {"hypot", [](Val a, Val b) { return Hypot(a, b); }},
    {"copysign", [](Val a, Val b) { return CopySign(a, b); }},
    {"rem", [](Val a, Val b) { return Rem(3 * a, b); }},
    {"reduce", [](Val a, Val) { return Reduce(Reduction::kMax, a, {1}); }},
    {"reduce", [](Val a, Val) { return Reduce(Reduction::kMin, a, {0, 1}); }},
};

// In these, each of a and b is real or complex.
constexpr Case kComplexCases[] = {
    {"neg", [](Val a, Val) { return -a; }},
    {"abs", [](Val a, Val) { return Abs(a); }},
    {"sign", [](Val a, Val) { return Sign(a); }},
    {"sqrt", [](Val a, Val) { return Sqrt(a + 2); }},
    {"exp", [](Val a, Val) { return Exp(a); }},
    {"expm1", [](Val a, Val) { return Expm1(a); }},
    {"log", [](Val a, Val) { return Log(a + 2); }},
    {"log1p", [](Val a, Val) { return Log1p(a + 1); }},
    {"sin", [](Val a, Val) { return Sin(a); }},
    {"cos", [](Val a, Val) { return Cos(a); }},
    {"tanh", [](Val a, Val) { return Tanh(a); }},
    {"conj", [](Val a, Val) { return a.builder().Make<ir::ConjOp>({a}); }},
    {"real", [](Val a, Val) { return a.builder().Make<ir::RealOp>({a}); }},
    {"imag", [](Val a, Val) { return Imag(a); }},
    {"add", [](Val a, Val b) { return a + b; }},
    {"sub", [](Val a, Val b) { return a - b; }},
    {"mul", [](Val a, Val b) { return a * b; }},
    {"div", [](Val a, Val b) { return a / b; }},
    {"pow", [](Val a, Val b) { return Pow(a + 2, b); }},
    {"pow", [](Val a, Val) { return Pow(a, 3); }},
    {"select", [](Val a, Val b) { return Select(Real(a) < Real(b), a, b); }},
    {"convert", [](Val a, Val) { return Convert(a, DType::kC128); }},
    {"reshape", [](Val a, Val) { return Reshape(a, {3, 2}); }},
    {"broadcast", [](Val a, Val) { return Broadcast(Reshape(a, {2, 1, 3}), {2, 2, 4, 3}); }},
    {"transpose", [](Val a, Val) { return Transpose(Reshape(a, {2, 1, 3}), {2, 0, 1}); }},
    {"slice", [](Val a, Val) { return Slice(a, {1, 0}, {1, 2}, {1, 2}); }},
    {"slice", [](Val a, Val) { return Narrow(Reshape(a, {6}), 0, 4, 2, -3); }},
    {"concat", [](Val a, Val b) { return ir::Concat({a, Reshape(b, {1, 3}), a}, 0); }},
    {"reduce", [](Val a, Val) { return Sum(a, {1}); }},
    {"reduce", [](Val a, Val) { return Reduce(Reduction::kProd, a, {0, 1}); }},
    {"reduce", [](Val a, Val) { return Reduce(Reduction::kProd, Reshape(a, {6}), {0}); }},
    {"window", [](Val a, Val) { return Window(Reshape(a, {6}), 0, 3, 2); }},
    {"window", [](Val a, Val) { return Window(Reshape(a, {6, 1}), 0, 2, 1, 3); }},
    {"convolution",
     [](Val a, Val b) {
       return Convolution(ir::ConvolutionRole::kOutput, Reshape(a, {1, 1, 6}),
                          Reshape(b, {1, 1, 3}), {{2}, {1}, {1}});
     }},
    {"matmul", [](Val a, Val b) { return Matmul(a, Reshape(b, {3, 1})); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kFft, Convert(a, DType::kC128), {0, 1}); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kIfft, Convert(a, DType::kC128), {1}); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kRfft, Real(a), {0, 1}); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kRfft, Real(Reshape(a, {6, 1})), {0}); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kIrfft, Convert(a, DType::kC128), {1}, 5); }},
    {"fft", [](Val a, Val) { return Fft(Transform::kIrfft, Convert(a, DType::kC128), {0, 1}, 4); }},
};

// The gradients of the sum of y's real parts.
std::array<Val, 2> Grad(Val y, Val a, Val b) {
  ir::Builder& builder = y.builder();
  const std::array xs = {a.value(), b.value()};
  auto grad = ir::GradOp::create(builder, mlir::ValueRange(xs).getTypes(), y.value(),
                                 builder.Full(y.dtype(), y.shape(), 1).value(), xs);
  return {builder(grad.getResult(0)), builder(grad.getResult(1))};
}

// A real number that weighs each part of each element differently. It is not linear in y, so the
// gradient that reaches a rule depends on the inputs too.
Val Loss(Val y) {
  const Val flat = Reshape(y, {y.size()});
  const Val phase = Convert(y.builder().Iota(flat.shape(), 0), DType::kF64) + 1;
  const Val distance = flat - Complex(Cos(phase), Sin(phase));
  return Sum(Real(distance * Conj(distance)), {0});
}

class GradientRulesTest : public testing::Test {
 protected:
  GradientRulesTest() { context_.loadDialect<ir::ArgandDialect, mlir::func::FuncDialect>(); }

  // Makes Evaluate give the formula's value as "y", and its gradients as "da" and "db".
  void Compile(const Formula& formula, const NamedArrays& inputs, bool simplified) {
    ir::Builder b(mlir::UnknownLoc::get(&context_), mlir::OpBuilder(&context_),
                  ir::Builder::Conversions::kImplicit);
    module_ = mlir::ModuleOp::create(b.getLoc());
    b.setInsertionPointToStart(module_->getBody());
    entry_ = mlir::func::FuncOp::create(b, "f", b.getFunctionType({}, {}));
    mlir::Block* body = entry_.addEntryBlock();
    b.setInsertionPointToStart(body);
    const auto argument = [&](const Array& x) {
      return b(body->addArgument(ir::TensorType(&context_, x.dtype(), x.shape()), b.getLoc()));
    };
    const std::array xs = {argument(inputs.at("a")), argument(inputs.at("b"))};
    const Val y = formula(xs[0], xs[1]);
    const auto [da, db] = Grad(y, xs[0], xs[1]);
    auto end = mlir::func::ReturnOp::create(b, mlir::ValueRange{y.value(), da.value(), db.value()});
    entry_.setType(b.getFunctionType(body->getArgumentTypes(), end.getOperandTypes()));
    for (auto [index, name] : llvm::enumerate(std::array{"a", "b"})) {
      entry_.setArgAttr(index, ir::kInputAttr, b.getStringAttr(name));
    }
    for (auto [index, name] : llvm::enumerate(std::array{"y", "da", "db"})) {
      entry_.setResultAttr(index, ir::kOutputAttr, b.getStringAttr(name));
    }

    mlir::PassManager passes(&context_);
    passes.addPass(createInferDTypes());
    passes.addNestedPass<mlir::func::FuncOp>(createAutodiff());
    if (simplified) passes.addNestedPass<mlir::func::FuncOp>(createSimplify());
    ASSERT_TRUE(succeeded(passes.run(*module_)));
  }

  NamedArrays Evaluate(const NamedArrays& inputs) {
    NamedArrays state;
    return ir::Interpret(entry_, inputs, state).value();
  }

  // dy/dx + i dy/dx' for the element x + ix' of one input.
  C128 CentralDifference(const NamedArrays& inputs, const std::string& name, int64_t index) {
    constexpr double kStep = 1e-6;
    const auto value_at = [&](C128 offset) {
      NamedArrays moved = inputs;
      Array& x = moved.at(name);
      if (IsComplex(x.dtype())) {
        x.values<C128>()[index] += offset;
      } else {
        x.values<double>()[index] += offset.real();
      }
      return Evaluate(moved).at("y").at(0).real();
    };
    const auto slope = [&](C128 step) { return (value_at(step) - value_at(-step)) / (2 * kStep); };
    return {slope(kStep), slope({0, kStep})};
  }

  void ExpectCentralDifferences(const Formula& loss, const NamedArrays& inputs) {
    for (bool simplified : {false, true}) {
      ASSERT_NO_FATAL_FAILURE(Compile(loss, inputs, simplified));
      const NamedArrays outputs = Evaluate(inputs);
      const double tolerance = 1e-7 * (1 + std::abs(outputs.at("y").at(0)));
      for (const auto& [name, x] : inputs) {
        for (int64_t i = 0; i < x.size(); ++i) {
          const C128 actual = outputs.at("d" + name).at(i);
          const C128 expected = CentralDifference(inputs, name, i);
          ASSERT_LT(std::abs(actual - expected), tolerance)
              << name << "[" << i << "] has " << actual << ", not " << expected
              << (simplified ? ", once simplified" : "");
        }
      }
    }
  }

  // Checks `loss(y, a, b)` for the y of each case, in each of its domains.
  void CheckEveryCase(Val (*loss)(Val y, Val a, Val b)) {
    const auto check = [&](Case of, DType a_dtype, DType b_dtype) {
      SCOPED_TRACE(absl::StrCat(of.op, " of ", NameOf(a_dtype), " and ", NameOf(b_dtype)));
      ExpectCentralDifferences([&](Val a, Val b) { return loss(of.formula(a, b), a, b); },
                               {{"a", Random(a_dtype, {2, 3})}, {"b", Random(b_dtype, {3})}});
    };
    for (const Case& real : kRealCases) check(real, DType::kF64, DType::kF64);
    for (const Case& complex : kComplexCases) {
      for (DType a : {DType::kF64, DType::kC128}) {
        for (DType b : {DType::kF64, DType::kC128}) check(complex, a, b);
      }
    }
  }

  Array Random(DType dtype, const Shape& shape) {
    const auto part = [&] {
      const double size = std::uniform_real_distribution(0.6, 1.2)(random_);
      return random_() % 2 == 0 ? size : -size;
    };
    Array array(dtype, shape);
    if (IsComplex(dtype)) {
      for (C128& z : array.values<C128>()) z = {part(), part()};
    } else {
      for (double& x : array.values<double>()) x = part();
    }
    return array;
  }

  // Compares the gradient with respect to a, before and after simplification.
  void ExpectGradient(const Formula& formula, const Array& a, const std::vector<C128>& expected,
                      const Array& b = Array::Scalar(0.0)) {
    const NamedArrays inputs = {{"a", a}, {"b", b}};
    for (bool simplified : {false, true}) {
      ASSERT_NO_FATAL_FAILURE(Compile(formula, inputs, simplified));
      const Array actual = Evaluate(inputs).at("da");
      ASSERT_EQ(actual.type_name(), a.type_name());
      for (auto [index, value] : llvm::enumerate(expected)) {
        EXPECT_LE(std::abs(actual.at(index) - value), 1e-15 * std::abs(value))
            << "element " << index << " is " << actual.at(index) << ", not " << value;
      }
    }
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::func::FuncOp entry_;
  std::mt19937 random_{1};
};

Array Reals(const std::vector<double>& values) { return Array::Of({std::ssize(values)}, values); }
Array Complexes(const std::vector<C128>& values) { return Array::Of({std::ssize(values)}, values); }

TEST_F(GradientRulesTest, GradientsMatchCentralDifferences) {
  CheckEveryCase([](Val y, Val, Val) { return Loss(y); });
}

TEST_F(GradientRulesTest, GradientsOfGradientsMatchCentralDifferences) {
  CheckEveryCase([](Val y, Val a, Val b) {
    const auto [da, db] = Grad(Loss(y), a, b);
    return Loss(da) + Loss(db);
  });
}

TEST_F(GradientRulesTest, EveryDifferentiablePrimitiveHasACase) {
  std::set<llvm::StringRef> known = {"and",     "check_index", "compare", "constant",      "iota",
                                     "literal", "or",          "quot",    "stop_gradient", "xor"};
  for (const Case& real : kRealCases) known.insert(real.op);
  for (const Case& complex : kComplexCases) known.insert(complex.op);
  for (mlir::RegisteredOperationName op : context_.getRegisteredOperations()) {
    if (!op.hasInterface<ir::Primitive>()) continue;
    EXPECT_TRUE(known.contains(op.stripDialect())) << op.getStringRef().str();
  }
}

TEST_F(GradientRulesTest, ComplexGradientsFollowPyTorchsConvention) {
  ExpectGradient([](Val z, Val) { return Abs(z) * Abs(z); }, Complexes({{1, 2}}), {{2, 4}});
  ExpectGradient([](Val z, Val) { return Real(Log(z)); }, Complexes({{1, 1}}), {{0.5, 0.5}});
  ExpectGradient([](Val z, Val) { return Real(C128(0, 3) * z); }, Complexes({{1, 1}}), {{0, -3}});
  // A real input receives the real part.
  ExpectGradient([](Val t, Val) { return Real(Exp(Complex(0, t)) * C128(3, 4)); }, Reals({0}),
                 {-4});
}

TEST_F(GradientRulesTest, ALossMayHoldADerivative) {
  // L = (d(w x³)/dx)² = 9 w² x⁴, so dL/dw = 18 w x⁴.
  const auto loss = [](Val w, Val x) { return Pow(Grad(w * Pow(x, 3), w, x)[1], 2); };
  ExpectGradient(loss, Reals({1}), {288}, Reals({2}));
}

TEST_F(GradientRulesTest, SingularPointsHaveFiniteGradients) {
  ExpectGradient([](Val z, Val) { return Abs(z); }, Complexes({0, {0x3p-1060, 0x4p-1060}}),
                 {0, {0.6, 0.8}});
  ExpectGradient([](Val z, Val) { return Sign(z); }, Complexes({0}), {0});
  ExpectGradient([](Val a, Val b) { return Hypot(a, b); }, Reals({0}), {0});
  ExpectGradient([](Val a, Val b) { return Atan2(a, b); }, Reals({0, 0}), {0, 0x1p-600},
                 Reals({0, 0x1p600}));
  ExpectGradient([](Val a, Val b) { return Pow(a, b); }, Reals({0, 0}), {0, 1}, Reals({0, 1}));
  ExpectGradient([](Val a, Val b) { return Pow(b, a); }, Reals({0, 2}), {0, 0});
  ExpectGradient([](Val a, Val) { return Reduce(Reduction::kProd, a, {0}); }, Reals({2, 0, 3}),
                 {0, 6, 0});
}

TEST_F(GradientRulesTest, TiesShareTheGradient) {
  ExpectGradient([](Val a, Val b) { return Max(a, b); }, Reals({-1, 0, 1}), {0, 0.5, 1});
  ExpectGradient([](Val a, Val) { return Reduce(Reduction::kMin, a, {0}); }, Reals({1, 2, 1}),
                 {0.5, 0, 0.5});
}

TEST_F(GradientRulesTest, StopGradientHoldsAtEveryOrder) {
  const auto product = [](Val a, Val) { return a * StopGradient(a); };
  ExpectGradient(product, Reals({3}), {3});
  ExpectGradient([&](Val a, Val b) { return Grad(product(a, b), a, b)[0]; }, Reals({3}), {0});
}

}  // namespace
}  // namespace argand::passes
