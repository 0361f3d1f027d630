// Dense linear algebra on every device, judged by residuals.
#include <cmath>

#include "support/matrices.h"
#include "tests/runtime/device_variants.h"
#include "tests/runtime/solver_programs.h"

namespace argand {
namespace {

using matrices::Matrix;
using testing::ElementsAre;

// Row by row. A batch of vectors gives diagonal matrices.
Matrix MatrixAt(const Array& array, int64_t index) {
  const int64_t rows = array.shape()[1], columns = array.shape().back();
  Matrix matrix(rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    if (array.shape().size() == 2) {
      matrix(i, i) = array.at(index * rows + i);
      continue;
    }
    for (int64_t j = 0; j < columns; ++j) matrix(i, j) = array.at((index * rows + i) * columns + j);
  }
  return matrix;
}

// The top left corner of that size, with zeros beyond the diagonal.
Matrix Triangle(const Matrix& a, int64_t rows, int64_t columns, bool upper, bool unit = false) {
  Matrix triangle(rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      if (upper ? j >= i : j <= i) triangle(i, j) = unit && i == j ? 1 : a(i, j);
    }
  }
  return triangle;
}

Matrix HermitianOfLower(Matrix a) {
  for (int64_t i = 0; i < a.rows(); ++i) {
    for (int64_t j = 0; j < i; ++j) a(j, i) = std::conj(a(i, j));
    a(i, i) = a(i, i).real();
  }
  return a;
}

std::vector<int32_t> Integers(const Array& array) {
  return {array.values<int32_t>().begin(), array.values<int32_t>().end()};
}

class SolverTest : public testing::TestWithParam<std::tuple<Variant, DType>> {
 protected:
  void SetUp() override {
#ifndef ARGAND_HAS_CUSOLVER
    if (device_.kind() == DeviceKind::kCuda) GTEST_SKIP() << "cuSOLVER's headers are missing";
#endif
  }

  std::vector<Array> Solve(const std::string& solver, const std::vector<Array>& operands,
                           const std::vector<int64_t>& flags = {}) const {
    return RunSolver(device_, solver, operands, flags, std::get<0>(GetParam()).use_graph);
  }

  // With NaN in the triangle that does not count.
  Array RandomTriangles(const Shape& shape, double shift, bool upper = false) const {
    std::vector<C128> values = RandomMatrices(shape, shift);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = i / shape[2] % shape[1], column = i % shape[2];
      if (upper ? column < row : column > row) values[i] = NAN;
    }
    return ArrayOf(dtype_, shape, values);
  }

  void ExpectClose(const Matrix& actual, const Matrix& expected) const {
    ASSERT_EQ(actual.rows(), expected.rows());
    ASSERT_EQ(actual.columns(), expected.columns());
    matrices::Real error = 0, size = 0;
    for (size_t i = 0; i < actual.elements().size(); ++i) {
      error += std::norm(actual.elements()[i] - expected.elements()[i]);
      size += std::norm(expected.elements()[i]);
    }
    EXPECT_LE(std::sqrt(error / size), tolerance_);
  }

  const Device device_ = Device::Open(std::get<0>(GetParam()).device).value();
  const DType dtype_ = std::get<1>(GetParam());
  // What `eig` takes.
  const DType eig_dtype_ = device_.kind() == DeviceKind::kCpu ? dtype_ : ComplexOf(dtype_);
  const double tolerance_ = 50 * (RealOf(dtype_) == DType::kF32 ? 0x1p-23 : 0x1p-52);
};

TEST_P(SolverTest, CholeskyReadsTheLowerTriangle) {
  for (const Shape& shape : {Shape{1, 1, 1}, {1, 19, 19}, {3, 6, 6}}) {
    const int64_t n = shape[1];
    const Array x = RandomTriangles(shape, /*shift=*/2 * n);
    const std::vector<Array> results = Solve("cholesky", {x});
    EXPECT_EQ(results[1], Array(DType::kI32, {shape[0]}));
    for (int64_t i = 0; i < shape[0]; ++i) {
      const Matrix factor = Triangle(MatrixAt(results[0], i), n, n, /*upper=*/false);
      ExpectClose(factor * Adjoint(factor), HermitianOfLower(MatrixAt(x, i)));
    }
  }
}

TEST_P(SolverTest, CholeskyNamesTheFirstMinorThatIsNotPositive) {
  const Array x = ArrayOf(dtype_, {4, 2, 2}, {1, 0, 2, 1, 1, 0, 0, 1, -1, 0, 0, 1, 1, 0, NAN, 1});
  const std::vector<Array> results = Solve("cholesky", {x});
  // cuSOLVER reports no NaN, so the compiler looks for one on the diagonal.
  const bool is_cpu = device_.kind() == DeviceKind::kCpu;
  EXPECT_THAT(Integers(results[1]), ElementsAre(2, 0, 1, is_cpu ? 2 : 0));
  EXPECT_TRUE(std::isnan(MatrixAt(results[0], 3)(1, 1).real()));
}

TEST_P(SolverTest, LuFactorsMatricesThatAreStoredByColumns) {
  for (const Shape& shape : {Shape{1, 1, 1}, {1, 17, 17}, {3, 6, 6}, {2, 4, 9}, {2, 9, 4}}) {
    const int64_t m = shape[2], n = shape[1], least = std::min(m, n);
    const Array x = RandomArray(dtype_, shape);
    const std::vector<Array> results = Solve("lu", {x});
    EXPECT_EQ(results[2], Array(DType::kI32, {shape[0]}));
    for (int64_t i = 0; i < shape[0]; ++i) {
      Matrix a = Transposed(MatrixAt(x, i));
      for (int64_t k = 0; k < least; ++k) {
        const int64_t pivot = results[1].values<int32_t>()[i * least + k] - 1;
        ASSERT_TRUE(pivot >= k && pivot < m);
        for (int64_t j = 0; j < n; ++j) std::swap(a(k, j), a(pivot, j));
      }
      const Matrix both = Transposed(MatrixAt(results[0], i));
      ExpectClose(Triangle(both, m, least, false, /*unit=*/true) * Triangle(both, least, n, true),
                  a);
    }
  }
}

TEST_P(SolverTest, LuNamesAZeroPivotAndSurvivesNan) {
  const Array x = ArrayOf(dtype_, {3, 2, 2}, {1, 2, 2, 4, 0, 1, 1, 0, NAN, NAN, NAN, NAN});
  const std::vector<Array> results = Solve("lu", {x});
  EXPECT_THAT(Integers(results[1]), ElementsAre(2, 2, 2, 2, testing::AnyOf(1, 2), 2));
  EXPECT_THAT(Integers(results[2]), ElementsAre(2, 0, testing::_));
}

TEST_P(SolverTest, SolvesWithEveryKindOfTriangle) {
  // On a CPU the first is cut into pieces, and on a GPU the second is one batched call.
  for (const Shape& shape : {Shape{1, 3, 70}, {3, 4, 1}}) {
    const int64_t n = shape[1];
    for (int kind = 0; kind < 8; ++kind) {
      const bool adjoint = kind & 1, unit = kind & 2, upper = kind & 4;
      SCOPED_TRACE(kind);
      const Array a = RandomTriangles({shape[0], n, n}, unit ? NAN : 3, upper);
      const Array b = RandomArray(dtype_, shape);
      const Array x = Solve("triangular_solve", {a, b}, {adjoint, unit, upper})[0];
      for (int64_t i = 0; i < shape[0]; ++i) {
        const Matrix triangle = Triangle(MatrixAt(a, i), n, n, upper, unit);
        ExpectClose((adjoint ? Adjoint(triangle) : triangle) * MatrixAt(x, i), MatrixAt(b, i));
      }
    }
  }
}

TEST_P(SolverTest, HouseholderReflectorsRebuildTheMatrix) {
  for (const Shape& shape : {Shape{1, 1, 1}, {2, 4, 9}, {2, 9, 4}}) {
    const int64_t m = shape[2], n = shape[1];
    const Array x = RandomArray(dtype_, shape);
    const std::vector<Array> results = Solve("householder", {x});
    for (int64_t i = 0; i < shape[0]; ++i) {
      const Matrix packed = Transposed(MatrixAt(results[0], i)), scales = MatrixAt(results[1], i);
      const Matrix vectors = Triangle(packed, m, n, /*upper=*/false, /*unit=*/true);
      Matrix product = Triangle(packed, m, n, /*upper=*/true);
      for (int64_t k = scales.rows() - 1; k >= 0; --k) {
        Matrix reflector = Matrix::Identity(m);
        for (int64_t p = 0; p < m; ++p) {
          for (int64_t q = 0; q < m; ++q)
            reflector(p, q) -= scales(k, k) * vectors(p, k) * std::conj(vectors(q, k));
        }
        product = reflector * product;
      }
      ExpectClose(product, Transposed(MatrixAt(x, i)));
    }
  }
}

TEST_P(SolverTest, EighGivesRisingValuesAndOrthonormalRows) {
  // LAPACK divides and conquers from 26 on.
  for (const Shape& shape : {Shape{1, 1, 1}, {3, 5, 5}, {1, 27, 27}}) {
    const Array x = RandomTriangles(shape, 0);
    const std::vector<Array> results = Solve("eigh", {x});
    EXPECT_EQ(results[2], Array(DType::kI32, {shape[0]}));
    for (int64_t i = 0; i < shape[0]; ++i) {
      const Matrix values = MatrixAt(results[0], i), vectors = MatrixAt(results[1], i);
      ExpectClose(Adjoint(vectors) * values * vectors, HermitianOfLower(MatrixAt(x, i)));
      ExpectClose(vectors * Adjoint(vectors), Matrix::Identity(shape[1]));
      for (int64_t k = 1; k < shape[1]; ++k)
        EXPECT_LE(values(k - 1, k - 1).real(), values(k, k).real());
    }
  }
}

TEST_P(SolverTest, SvdGivesFallingValuesAndOrthonormalRows) {
  for (const Shape& shape : {Shape{1, 1, 1}, {3, 4, 5}, {2, 3, 20}, {1, 27, 27}}) {
    const Array x = RandomArray(dtype_, shape);
    const std::vector<Array> results = Solve("svd", {x});
    EXPECT_EQ(results[3], Array(DType::kI32, {shape[0]}));
    for (int64_t i = 0; i < shape[0]; ++i) {
      const Matrix u = MatrixAt(results[0], i), values = MatrixAt(results[1], i);
      const Matrix vh = MatrixAt(results[2], i);
      ExpectClose(u * values * vh, MatrixAt(x, i));
      ExpectClose(u * Adjoint(u), Matrix::Identity(shape[1]));
      ExpectClose(vh * Adjoint(vh), Matrix::Identity(shape[1]));
      for (int64_t k = 1; k < shape[1]; ++k)
        EXPECT_GE(values(k - 1, k - 1).real(), values(k, k).real());
    }
  }
}

TEST_P(SolverTest, EigGivesRightEigenvectorsOfLengthOne) {
  // A real matrix of order 11 has both real values and conjugate pairs.
  for (const Shape& shape : {Shape{1, 1, 1}, {3, 11, 11}}) {
    const Array x = RandomArray(eig_dtype_, shape);
    const std::vector<Array> results = Solve("eig", {x});
    EXPECT_EQ(results[2], Array(DType::kI32, {shape[0]}));
    for (int64_t i = 0; i < shape[0]; ++i) {
      const Matrix vectors = Transposed(MatrixAt(results[1], i));
      ExpectClose(Transposed(MatrixAt(x, i)) * vectors, vectors * MatrixAt(results[0], i));
      const Matrix products = Adjoint(vectors) * vectors;
      for (int64_t k = 0; k < shape[1]; ++k) EXPECT_NEAR(products(k, k).real(), 1, tolerance_);
    }
  }
}

TEST_P(SolverTest, AMatrixThatIsNotFiniteFailsAloneAndSilently) {
  for (const std::string solver : {"eigh", "svd", "eig"}) {
    SCOPED_TRACE(solver);
    const Array x = ArrayOf(solver == "eig" ? eig_dtype_ : dtype_, {3, 2, 2},
                            {1, 0, NAN, 1, 2, 0, 0, 2, 1, 0, 0, -INFINITY});
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const std::vector<Array> results = Solve(solver, {x});
    EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
    EXPECT_THAT(Integers(results.back()), ElementsAre(1, 0, 1));
    const Array& values = results[solver == "svd" ? 1 : 0];
    EXPECT_TRUE(std::isnan(values.at(0).real()));
    EXPECT_EQ(values.at(2).real(), 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, SolverTest,
                         testing::Combine(testing::ValuesIn(kVariants),
                                          testing::Values(DType::kF32, DType::kF64, DType::kC64,
                                                          DType::kC128)),
                         [](const auto& info) {
                           return absl::StrCat(std::get<0>(info.param).name, "_",
                                               NameOf(std::get<1>(info.param)));
                         });

class DamagedSolverTest : public testing::TestWithParam<DeviceKind> {
 protected:
  static absl::Status Load(const std::string& solver, const TensorType& x,
                           const std::function<void(schema::NodeT&, schema::CallT&)>& damage = {}) {
    ProgramBuilder builder = SolverProgram(GetParam(), solver, x);
    schema::NodeT& node = *builder.entry().nodes[0];
    if (damage) damage(node, *node.work.AsCall());
    const State state(Device::Open({.kind = GetParam(), .threads = 1}).value());
    return Step::Create(Finish(builder), state).status();
  }

  const TensorType square_{DType::kC64, {2, 3, 3}};
};

TEST_P(DamagedSolverTest, RefusesEachOperandOfAnotherType) {
  for (const std::string solver :
       {"cholesky", "lu", "triangular_solve", "householder", "eigh", "svd", "eig"}) {
    ASSERT_OK(Load(solver, square_));
    for (size_t i = 0; i < SolverTypes(solver, square_).size(); ++i) {
      SCOPED_TRACE(absl::StrCat(solver, " ", i));
      EXPECT_THAT(Load(solver, square_, [&](auto&, auto& call) { --call.types[i]->shape.back(); }),
                  FailsWith(solver));
      EXPECT_THAT(Load(solver, square_,
                       [&](auto&, auto& call) { call.types[i]->dtype = schema::DType::F16; }),
                  FailsWith(solver));
    }
    EXPECT_THAT(Load(solver, square_, [](auto&, auto& call) { call.attributes.push_back(0); }),
                FailsWith("attributes"));
  }
}

TEST_P(DamagedSolverTest, RefusesWhatTheLibrariesCannotTake) {
  EXPECT_THAT(Load("svd", {DType::kF32, {1, 3, 2}}), FailsWith("the row count must be at most 2"));
  EXPECT_THAT(Load("lu", {DType::kF32, {1, 0, 2}}), FailsWith("not empty"));
  EXPECT_THAT(Load("lu", square_, [](auto&, auto& call) { call.types[0]->shape = {3}; }),
              FailsWith("it needs matrices"));
  EXPECT_THAT(Load("lu", square_, [](auto&, auto& call) { call.attributes = {0}; }),
              FailsWith("by_columns"));
  EXPECT_THAT(Load("triangular_solve", square_, [](auto&, auto& call) { call.attributes[2] = 2; }),
              FailsWith("upper must be at most 1"));
  EXPECT_THAT(Load("lu", square_, [](auto& node, auto&) { node.operands[2] = node.operands[1]; }),
              FailsWith("operands 1 and 2 overlap"));
  EXPECT_EQ(Load("eig", {DType::kF32, {1, 2, 2}}).ok(), GetParam() == DeviceKind::kCpu);
}

INSTANTIATE_TEST_SUITE_P(Cpu, DamagedSolverTest, testing::Values(DeviceKind::kCpu));
#ifdef ARGAND_HAS_CUSOLVER
INSTANTIATE_TEST_SUITE_P(Cuda, DamagedSolverTest, testing::Values(DeviceKind::kCuda));
#endif

}  // namespace
}  // namespace argand
