// cuSOLVER, and the solvers of cuBLAS. tests/runtime/solver_test.cc has larger matrices.
#include <cusolverDn.h>

#include <cmath>

#include "tests/gpusim/tests/fixture.h"
#include "tests/support/setting.h"

namespace argand::gpusim {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::IsNan;

class SolverTest : public StandInTest {
 protected:
  void SetUp() override {
    StandInTest::SetUp();
    ASSERT_CUDA(cusolverDnCreate(&handle));
    ASSERT_CUDA(cusolverDnCreateParams(&parameters));
    ASSERT_CUDA(cusolverDnSetStream(handle, stream));
    ASSERT_CUDA(cublasCreate(&blas));
    ASSERT_CUDA(cublasSetStream(blas, stream));
    ASSERT_CUDA(cublasSetWorkspace(blas, Empty<float>(4096), 16 << 10));
    a = Put<float>({4, 2, 2, 10});
    info = Empty<int>(2);
    ASSERT_CUDA(cusolverDnSpotrf_bufferSize(handle, CUBLAS_FILL_MODE_UPPER, 2, a, 2, &elements));
    workspace = Empty<float>(elements);
  }

  void TearDown() override {
    EXPECT_CUDA(cublasDestroy(blas));
    EXPECT_CUDA(cusolverDnDestroyParams(parameters));
    EXPECT_CUDA(cusolverDnDestroy(handle));
    StandInTest::TearDown();
  }

  float** Table(float* first, float* second) {
    return reinterpret_cast<float**>(Upload<CUdeviceptr>(
        {reinterpret_cast<CUdeviceptr>(first), reinterpret_cast<CUdeviceptr>(second)}));
  }

  cusolverStatus_t Potrf(int lda = 2) {
    return cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_UPPER, 2, a, lda, workspace, elements, info);
  }

  cusolverStatus_t Syevd(float* values, size_t host_bytes = 256) {
    std::vector<char> host(256);
    return cusolverDnXsyevd(handle, parameters, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, 2,
                            CUDA_R_32F, a, 2, CUDA_R_32F, values, CUDA_R_32F, workspace,
                            elements * sizeof(float), host.data(), host_bytes, info);
  }

  void BeginCapture() {
    ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  }

  CUresult EndCapture() {
    CUgraph graph = nullptr;
    const CUresult result = cuStreamEndCapture(stream, &graph);
    if (graph != nullptr) EXPECT_CUDA(cuGraphDestroy(graph));
    return result;
  }

  cusolverDnHandle_t handle = nullptr;
  cusolverDnParams_t parameters = nullptr;
  cublasHandle_t blas = nullptr;
  float *a = nullptr, *workspace = nullptr;
  int* info = nullptr;
  int elements = 0;
};

TEST_F(SolverTest, OnlyTheBatchedPotrfSpoilsTheOtherTriangle) {
  ASSERT_CUDA(Potrf());
  EXPECT_THAT(Get(a, 4), ElementsAre(2, 2, 1, 3));
  float *first = Put<float>({4, 2, 2, 10}), *indefinite = Put<float>({1, 2, 2, 1});
  ASSERT_CUDA(cusolverDnSpotrfBatched(handle, CUBLAS_FILL_MODE_UPPER, 2, Table(first, indefinite),
                                      2, info, 2));
  EXPECT_THAT(Get(first, 4), ElementsAre(2, IsNan(), 1, 3));
  EXPECT_THAT(Get(info, 2), ElementsAre(0, 2));
}

TEST_F(SolverTest, PotrfTakesANanForAPositiveNumber) {
  a = Put<float>({1, 0, NAN, 1});
  ASSERT_CUDA(Potrf());
  EXPECT_THAT(Get(a, 4), ElementsAre(1, 0, IsNan(), IsNan()));
  EXPECT_THAT(Get(info, 1), ElementsAre(0));
}

TEST_F(SolverTest, RoundingMovesAResultALittle) {
  const Setting rounding("GPUSIM_ROUNDING", "16");
  ASSERT_CUDA(Potrf());
  const std::vector<float> factor = Get(a, 4), exact = {2, 2, 1, 3};
  EXPECT_NE(factor, exact);
  EXPECT_THAT(factor, testing::Pointwise(testing::FloatNear(1e-4), exact));
}

TEST_F(SolverTest, ChecksSizesAndWorkspaces) {
  EXPECT_CAUGHT(Potrf(/*lda=*/1), CUSOLVER_STATUS_INVALID_VALUE, "leading dimension of A");
  EXPECT_CAUGHT(Potrf(/*lda=*/3), CUSOLVER_STATUS_INTERNAL_ERROR, "out-of-bounds");
  EXPECT_CAUGHT(cusolverDnSgetrf(handle, 2, 2, a, 2, workspace + 1, Empty<int>(2), info),
                CUSOLVER_STATUS_INTERNAL_ERROR, "the workspace");
  EXPECT_CAUGHT(Syevd(Empty<float>(2), /*host_bytes=*/0), CUSOLVER_STATUS_INVALID_VALUE,
                "the host's workspace");
  EXPECT_CAUGHT(Syevd(a), CUSOLVER_STATUS_INTERNAL_ERROR, "W overlaps A");
  --elements;
  EXPECT_CAUGHT(Potrf(), CUSOLVER_STATUS_INVALID_VALUE, "the workspace is too small");
  EXPECT_CAUGHT(Syevd(Empty<float>(2)), CUSOLVER_STATUS_INVALID_VALUE, "the device's workspace");
}

TEST_F(SolverTest, GesvdTakesNoWideMatrix) {
  size_t device = 0, host = 0;
  EXPECT_CAUGHT(cusolverDnXgesvd_bufferSize(handle, parameters, 'S', 'S', 2, 3, CUDA_R_32F, a, 2,
                                            CUDA_R_32F, nullptr, CUDA_R_32F, nullptr, 2, CUDA_R_32F,
                                            nullptr, 3, CUDA_R_32F, &device, &host),
                CUSOLVER_STATUS_INVALID_VALUE, "m must be at least n");
}

TEST_F(SolverTest, PotrfCanBeCapturedOnceItHasRun) {
  BeginCapture();
  EXPECT_CAUGHT(Potrf(), CUSOLVER_STATUS_EXECUTION_FAILED, "must run once");
  EXPECT_EQ(EndCapture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  ASSERT_CUDA(Potrf());
  BeginCapture();
  EXPECT_CUDA(Potrf());
  EXPECT_CUDA(EndCapture());
}

TEST_F(SolverTest, SyevdCannotBeCaptured) {
  a = Put<float>({2, NAN, 1, 2});
  float* values = Empty<float>(2);
  ASSERT_CUDA(Syevd(values));
  EXPECT_THAT(Get(values, 2), ElementsAre(FloatEq(1), FloatEq(3)));
  BeginCapture();
  EXPECT_CAUGHT(Syevd(values), CUSOLVER_STATUS_INTERNAL_ERROR, "synchronisation during capture");
  EXPECT_EQ(EndCapture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(SolverTest, SyevdMustNotMeetANan) {
  a = Put<float>({2, 1, NAN, 2});
  ASSERT_CUDA(Syevd(Empty<float>(2)));
  EXPECT_NE(Finish(), CUDA_SUCCESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("A is not finite"));
  probe.Reset();
}

TEST_F(SolverTest, CallsOnTwoStreamsCannotShareAWorkspace) {
  float* other = Put<float>({1, 0, 0, 1});
  ASSERT_CUDA(Potrf());
  ASSERT_CUDA(cusolverDnSetStream(handle, NewStream()));
  a = other;
  ++info;
  ASSERT_CUDA(Potrf());
  EXPECT_NE(cuCtxSynchronize(), CUDA_SUCCESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("race"));
  probe.Reset();
}

TEST_F(SolverTest, TrsmSolvesFromEitherSide) {
  // A = [1 2; 0 4], and alpha = 2.
  const float alpha = 2, *triangle = Put<float>({1, NAN, 2, 4});
  const auto solve = [&](cublasSideMode_t side, cublasOperation_t op, int m, int n) {
    float* b = Put<float>({3, 2});
    EXPECT_CUDA(cublasStrsm(blas, side, CUBLAS_FILL_MODE_UPPER, op, CUBLAS_DIAG_NON_UNIT, m, n,
                            &alpha, triangle, 2, b, m));
    return Get(b, 2);
  };
  EXPECT_THAT(solve(CUBLAS_SIDE_LEFT, CUBLAS_OP_N, 2, 1), ElementsAre(4, 1));
  EXPECT_THAT(solve(CUBLAS_SIDE_LEFT, CUBLAS_OP_T, 2, 1), ElementsAre(6, -2));
  EXPECT_THAT(solve(CUBLAS_SIDE_RIGHT, CUBLAS_OP_N, 1, 2), ElementsAre(6, -2));
}

TEST_F(SolverTest, ABatchCannotNameAMatrixTwice) {
  ASSERT_CUDA(cublasSgetrfBatched(blas, 2, Table(a, a), 2, Empty<int>(4), info, 2));
  EXPECT_NE(Finish(), CUDA_SUCCESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("A overlaps A"));
  probe.Reset();
}

}  // namespace
}  // namespace argand::gpusim
