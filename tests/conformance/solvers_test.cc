// The solvers. Factors that are unique are compared with the interpreter's, and the others by what
// they multiply to. Each shape lies on one side of a limit between kernels and libraries.
#include "argand/gradcheck.h"
#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;
using ::testing::HasSubstr;

class SolverTest : public AgreementTest {
 protected:
  // Far from singular, but with its large elements off the diagonal, so that LU has to pivot.
  Tensor Regular(DType dtype, const Shape& shape) {
    const int64_t rows = shape[shape.size() - 2];
    const Tensor large = Roll(Eye(program, dtype, rows, shape.back()), 0, 1) * (2.0 * rows);
    return Sin(Input(dtype, shape)) + large;
  }

  Tensor Definite(DType dtype, const Shape& shape) {
    const Tensor x = Regular(dtype, shape) / shape.back();
    return Matmul(x, Adjoint(x));
  }

  void AddDirectMethods(DType dtype, const Shape& shape, int64_t columns) {
    Shape sides = shape;
    sides.back() = columns;
    const Tensor a = Regular(dtype, shape), b = Input(dtype, sides), h = Definite(dtype, shape);
    Output(Cholesky(h));
    Output(Solve(a, b));
    Output(Solve(a, b, /*adjoint=*/true));
    Output(SolveTriangular(h, b, {.upper = true, .adjoint = true}));
    Output(SolveTriangular(h / 8, b, {.unit = true}));
    Output(Slogdet(a).log);
  }

  void AddRectangular(DType dtype, const Shape& shape) {
    const Tensor a = Regular(dtype, shape);
    const auto [p, l, u] = Lu(a);
    Output(Matmul(p, Matmul(l, u)));
    const auto [q, r] = Qr(a);
    Output(q);
    Output(r);
    const auto [left, values, right] = Svd(a);
    Output(values);
    Output(Matmul(left * Unsqueeze(values, -2), right));
    Output(Matmul(Adjoint(left), left) + Matmul(right, Adjoint(right)));
  }

  void AddSpectral(DType dtype, const Shape& shape) {
    const auto [values, vectors] = Eigh(Definite(dtype, shape));
    Output(values);
    Output(Matmul(vectors * Unsqueeze(Sqrt(values), -2), Adjoint(vectors)));
    const Tensor x = Input(dtype, shape), exp = MatrixExp(x * (2.0 / shape.back()));
    Output(exp);
    Output(Grad(Sum(Real(exp * Input(dtype, shape))), x));
  }
};

INSTANTIATE_TEST_SUITE_P(, SolverTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(SolverTest, SmallSystemsAgree) {
  AddDirectMethods(kC128, {11, 5, 5}, 2);
  AddDirectMethods(kF64, {3, 3}, 101);
  ExpectAgreement(1e-13);
}

TEST_P(SolverTest, SmallFactorizationsAgree) {
  AddRectangular(kC128, {9, 3, 5});
  AddRectangular(kF64, {4, 2});
  AddSpectral(kC128, {5, 5, 5});
  AddSpectral(kF64, {2, 2});
  ExpectAgreement(1e-13);
}

TEST_P(SolverTest, SinglePrecisionAgrees) {
  AddDirectMethods(kC64, {19, 4, 4}, 1);
  AddRectangular(kF32, {2, 10, 4, 4});
  AddSpectral(kF32, {17, 6, 6});
  ExpectAgreement(1e-5);
}

TEST_P(SolverTest, LargeMatricesAgree) {
  AddDirectMethods(kC128, {2, 55, 55}, 3);
  AddRectangular(kF64, {100, 5});
  AddSpectral(kC128, {38, 38});
  const Tensor a = Regular(kF64, {2, 7, 7});
  const auto [values, vectors] = Eig(a);
  Output(Adjoint(Solve(vectors, Adjoint(vectors * Unsqueeze(values, -2)), /*adjoint=*/true)));
  ExpectAgreement(1e-12, "x86-64-v4");
}

TEST_P(SolverTest, ASolveInALoopAgrees) {
  const Tensor a = Regular(kF64, {8, 3, 3}), rows = Input(kF64, {9, 8, 3, 3});
  const auto trip = [&](const std::vector<Tensor>& carries, const std::vector<Tensor>& row) {
    const Tensor next = TrySolve(a + Sin(carries[0]), MatrixExp(row[0] / 4)).result;
    return std::vector{next + TrySolve(a, carries[0]).result};
  };
  const Tensor last = Scan(trip, {Input(kF64, {8, 3, 3})}, {rows})[0];
  for (const Tensor& gradient : Grad(Sum(last * last), {a, rows})) Output(gradient);
  ExpectAgreement(1e-12);
}

using KnownSolverTest = AgreementTest;
INSTANTIATE_TEST_SUITE_P(, KnownSolverTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());

TEST_P(KnownSolverTest, GivesWhatIsWorkedOutByHand) {
  const auto matrix = [](const std::vector<double>& all) { return Array::Of<double>({2, 2}, all); };
  const Tensor h = program.Constant(matrix({4, 2, 2, 10}));
  const Tensor a = program.Constant(matrix({0, 2, 4, 1}));
  const Tensor turn = program.Constant(matrix({0, -M_PI / 2, M_PI / 2, 0}));
  program.AddEntry("step", {{"cholesky", Cholesky(h)},
                            {"inverse", Inverse(a)},
                            {"det", Det(a)},
                            {"pivots", LuFactor(a).pivots},
                            {"r", Qr(program.Constant(matrix({3, 5, 4, 0}))).r},
                            {"values", Eigh(program.Constant(matrix({2, NAN, 1, 2}))).values},
                            {"pinv", Pinv(program.Constant(matrix({1, 1, 1, 1})))},
                            {"exp", MatrixExp(turn)}});
  ASSERT_OK_AND_ASSIGN(const NamedArrays y, RunOnce(GetParam(), program));
  EXPECT_TRUE(Agree(y,
                    {{"cholesky", matrix({2, 0, 1, 3})},
                     {"inverse", matrix({-0.125, 0.25, 0.5, 0})},
                     {"det", Array::Scalar(-8.0)},
                     {"pivots", Array::Of<int32_t>({2}, {2, 2})},
                     {"r", matrix({-5, -3, 0, -4})},
                     {"values", Array::Of<double>({2}, {1, 3})},
                     {"pinv", matrix({0.25, 0.25, 0.25, 0.25})},
                     {"exp", matrix({0, -1, 1, 0})}},
                    1e-15));
}

TEST_P(KnownSolverTest, ANanFailsTheCholeskyOfALargeMatrix) {
  constexpr int64_t kSide = 100;
  std::vector<double> all(4 * kSide * kSide);
  const auto at = [&](int64_t matrix, int64_t row, int64_t column) -> double& {
    return all[(matrix * kSide + row) * kSide + column];
  };
  for (int64_t i = 0; i < 4 * kSide; ++i) at(i / kSide, i % kSide, i % kSide) = 1;
  at(0, 99, 3) = at(2, 40, 40) = at(3, 40, 40) = NAN;
  at(2, 20, 20) = at(3, 60, 60) = -1;
  const Tensor x = program.Input("x", kF64, {4, kSide, kSide});
  program.AddEntry("step",
                   {{"batch", TryCholesky(x).info}, {"one", TryCholesky(Slice(x, 0, 0, 1)).info}});
  ASSERT_OK_AND_ASSIGN(const auto runner, Runner::Create(GetParam(), program));
  ASSERT_OK_AND_ASSIGN(const NamedArrays y,
                       runner->Run({{"x", Array::Of<double>({4, kSide, kSide}, all)}}));
  EXPECT_EQ(y.at("batch"), Array::Of<int32_t>({4}, {100, 0, 21, 41}));
  EXPECT_EQ(y.at("one"), Array::Of<int32_t>({1}, {100}));
}

TEST_P(KnownSolverTest, ASingularMatrixFailsTheStepAndChangesNoState) {
  const Tensor a = program.Input("a", kF64, {2, 2});
  Variable x = program.Buffer("x", Array::Of<double>({2, 1}, {1, 2}));
  x.Assign(Solve(a, x));
  program.AddEntry("step", {{"info", TryCholesky(a).info}});
  ASSERT_OK_AND_ASSIGN(const auto runner,
                       Runner::Create(GetParam(), program, {.joins_bundle = false}));
  const auto failed = runner->Run({{"a", Array::Of<double>({2, 2}, {1, 2, 2, 4})}});
  EXPECT_THAT(failed.status().message(), HasSubstr("linalg.solve: a matrix is singular"));
  EXPECT_THAT(failed.status().message(), HasSubstr("solvers_test.cc"));
  ASSERT_OK_AND_ASSIGN(const NamedArrays state, runner->ReadState());
  EXPECT_EQ(state.at("x"), Array::Of<double>({2, 1}, {1, 2}));
  ASSERT_OK_AND_ASSIGN(const NamedArrays y,
                       runner->Run({{"a", Array::Of<double>({2, 2}, {1, 2, 2, 1})}}));
  EXPECT_EQ(y.at("info"), Array::Scalar<int32_t>(2));
}

TEST(SolverGradientTest, AgreesWithFiniteDifferencesToTheSecondOrder) {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto gram = [](const Tensor& x) { return Matmul(x, Adjoint(x)); };
  const auto joined = [](const Tensor& a, const Tensor& b) {
    return Concat({Flatten(a), Flatten(b)}, 0);
  };
  const std::map<std::string, Function> rectangular = {
      {"cholesky", [&](const auto& x) { return Cholesky(gram(Slice(x, -2, 0, 2))); }},
      {"lu", [&](const auto& x) { return joined(Lu(x).l, Lu(x).u); }},
      {"qr", [&](const auto& x) { return joined(Qr(x).q, Qr(x).r); }},
      {"svd",
       [&](const auto& x) {
         const auto [u, values, vh] = Svd(x);
         return joined(Matmul(u, vh), values);
       }},
      {"pinv", [](const auto& x) { return Pinv(x); }},
      {"lstsq", [](const auto& x) { return Lstsq(x, Sin(x)); }},
      {"nuclear", [](const auto& x) { return MatrixNorm(x, MatrixNormKind::kNuclear); }}};
  const std::map<std::string, Function> square = {
      {"solve", [](const auto& x) { return Solve(x, Sin(x)) + Solve(x, Cos(x), true); }},
      {"triangular", [](const auto& x) { return SolveTriangular(x, Sin(x), {true, false, true}); }},
      {"unit", [](const auto& x) { return SolveTriangular(x, Sin(x), {.unit = true}); }},
      {"lu_solve", [](const auto& x) { return LuSolve(LuFactor(x), Sin(x), true); }},
      {"det", [](const auto& x) { return Det(x) + Slogdet(x).log * Slogdet(x).sign; }},
      {"eigh",
       [&](const auto& x) { return joined(Abs(Eigh(gram(x)).vectors), Eigh(gram(x)).values); }},
      {"eig", [&](const auto& x) { return Sum(Abs(Eig(x).vectors) * Eig(x).values); }},
      {"exp", [](const auto& x) { return MatrixExp(x); }},
      {"power", [](const auto& x) { return MatrixPower(x, -3); }}};
  const auto check = [](const std::string& name, const Function& function, const Shape& shape) {
    for (const DType dtype : {kF64, kC128}) {
      Program program;
      program.AddEntry("step", {{"y", function(program.Input("x", dtype, shape))}});
      EXPECT_OK(Gradcheck(program, {.order = 2, .seed = 3})) << name << TypeName(dtype, shape);
    }
  };
  for (const auto& [name, function] : rectangular) {
    for (const Shape& shape : {Shape{2, 2, 3}, Shape{3, 2}}) check(name, function, shape);
  }
  for (const auto& [name, function] : square) check(name, function, {3, 3});
}

TEST(SolverMistakeTest, NamesTheRule) {
  const auto mistake = [](const std::function<void(const Tensor&)>& use, DType dtype,
                          const Shape& shape) {
    Program program;
    use(program.Input("x", dtype, shape));
    return std::string(program.status().message());
  };
  EXPECT_THAT(mistake([](const auto& x) { Cholesky(x); }, kF32, {2, 3}),
              HasSubstr("cholesky: needs square matrices, but got f32[2,3]"));
  EXPECT_THAT(mistake([](const auto& x) { Svd(x, true); }, kF32, {3}),
              HasSubstr("svd: needs matrices"));
  EXPECT_THAT(mistake([](const auto& x) { Qr(x); }, kI64, {3, 3}), HasSubstr("qr: needs floats"));
  EXPECT_THAT(mistake([](const auto& x) { Solve(x, Slice(x, 0, 0, 2)); }, kF32, {3, 3}),
              HasSubstr("equally many rows"));
}

}  // namespace
}  // namespace argand::conformance
