#include <cufft.h>

#include "tests/gpusim/tests/fixture.h"

namespace argand::gpusim {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class CufftTest : public StandInTest {
 protected:
  void TearDown() override {
    for (cufftHandle plan : plans) EXPECT_CUDA(cufftDestroy(plan));
    StandInTest::TearDown();
  }

  cufftHandle Unplanned() {
    EXPECT_CUDA(cufftCreate(&plans.emplace_back()));
    EXPECT_CUDA(cufftSetAutoAllocation(plans.back(), 0));
    EXPECT_CUDA(cufftSetStream(plans.back(), stream));
    return plans.back();
  }

  cufftResult MakePlan(cufftHandle plan, cufftType type, std::vector<long long> n) {
    return cufftMakePlanMany64(plan, std::ssize(n), n.data(), nullptr, 1, 1, nullptr, 1, 1, type, 1,
                               &work_bytes);
  }

  cufftHandle Plan(cufftType type, const std::vector<long long>& n) {
    const cufftHandle plan = Unplanned();
    EXPECT_CUDA(MakePlan(plan, type, n));
    if (work_bytes == 0) return plan;
    work_area = reinterpret_cast<void*>(Allocate(work_bytes));
    EXPECT_CUDA(cufftSetWorkArea(plan, work_area));
    return plan;
  }

  static cufftResult C2R(cufftHandle plan, CUdeviceptr from, CUdeviceptr to) {
    return cufftExecC2R(plan, reinterpret_cast<cufftComplex*>(from), reinterpret_cast<float*>(to));
  }
  static cufftResult R2C(cufftHandle plan, CUdeviceptr from, CUdeviceptr to) {
    return cufftExecR2C(plan, reinterpret_cast<float*>(from), reinterpret_cast<cufftComplex*>(to));
  }

  std::vector<cufftHandle> plans;
  size_t work_bytes = 0;
  void* work_area = nullptr;
};

TEST_F(CufftTest, NeitherDirectionIsNormalized) {
  const CUdeviceptr signal = Upload<float>({1, 2, 3, 4}), bins = Allocate(24);
  ASSERT_CUDA(R2C(Plan(CUFFT_R2C, {4}), signal, bins));
  EXPECT_EQ(work_bytes, 0);
  EXPECT_THAT(Download<float>(bins, 6), Pointwise(FloatNear(1e-6), {10, 0, -2, 2, -2, 0}));
  ASSERT_CUDA(C2R(Plan(CUFFT_C2R, {4}), bins, signal));
  EXPECT_THAT(Download<float>(signal, 4), Pointwise(FloatNear(1e-6), {4, 8, 12, 16}));
}

TEST_F(CufftTest, C2RDestroysItsInput) {
  const cufftHandle plan = Plan(CUFFT_C2R, {4});
  const CUdeviceptr bins = Upload<float>({4, 0, 0, 0, 0, 0}), signal = Allocate(16);
  ASSERT_CUDA(C2R(plan, bins, signal));
  ASSERT_CUDA(Finish());
  ASSERT_CUDA(C2R(plan, bins, signal));
  EXPECT_NE(Finish(), CUDA_SUCCESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("the input"));
  probe.Reset();
}

TEST_F(CufftTest, C2RRejectsAStrayImaginaryPart) {
  ASSERT_CUDA(C2R(Plan(CUFFT_C2R, {4}), Upload<float>({4, 0, 0, 0, 0, 5}), Allocate(16)));
  EXPECT_CAUGHT(Finish(), CUDA_ERROR_LAUNCH_FAILED, "not Hermitian at bin 2 of row 0");
}

TEST_F(CufftTest, C2RRejectsAPlaneThatIsNotSymmetric) {
  const CUdeviceptr bins = Upload<float>({1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0});
  ASSERT_CUDA(C2R(Plan(CUFFT_C2R, {3, 3}), bins, Allocate(36)));
  EXPECT_CAUGHT(Finish(), CUDA_ERROR_LAUNCH_FAILED, "not Hermitian at bin 0 of row 1");
}

TEST_F(CufftTest, APlanIsMadeOnceAndNeedsAWorkArea) {
  const cufftHandle plan = Unplanned();
  EXPECT_CAUGHT(MakePlan(plan, CUFFT_R2C, {0}), CUFFT_INVALID_SIZE, "positive");
  ASSERT_CUDA(MakePlan(plan, CUFFT_R2C, {6}));
  EXPECT_CAUGHT(MakePlan(plan, CUFFT_R2C, {6}), CUFFT_INVALID_PLAN, "only once");
  EXPECT_CAUGHT(R2C(plan, Allocate(24), Allocate(32)), CUFFT_NO_WORKSPACE, "no work area");
}

TEST_F(CufftTest, TheRealSideIsAlignedAsAComplexNumberAndOutOfPlace) {
  const cufftHandle plan = Plan(CUFFT_R2C, {4});
  const CUdeviceptr memory = Allocate(64);
  EXPECT_CAUGHT(R2C(plan, memory + 4, memory + 32), CUFFT_EXEC_FAILED, "8-byte aligned");
  EXPECT_CAUGHT(R2C(plan, memory, memory), CUFFT_EXEC_FAILED, "overlaps");
}

TEST_F(CufftTest, PlanningBreaksACapture) {
  const cufftHandle plan = Unplanned();
  ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_EQ(MakePlan(plan, CUFFT_R2C, {4}), CUFFT_INTERNAL_ERROR);
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  probe.Reset();
}

TEST_F(CufftTest, ConcurrentTransformsMayNotShareAWorkArea) {
  const CUdeviceptr signal = Upload<float>({1, 2, 3, 4, 5, 6});
  const cufftHandle first = Plan(CUFFT_R2C, {6}), second = Plan(CUFFT_R2C, {6});
  ASSERT_CUDA(cufftSetWorkArea(first, work_area));
  ASSERT_CUDA(cufftSetStream(second, NewStream()));
  ASSERT_CUDA(R2C(first, signal, Allocate(32)));
  ASSERT_CUDA(R2C(second, signal, Allocate(32)));
  EXPECT_NE(cuCtxSynchronize(), CUDA_SUCCESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("cufftExecR2C"));
  probe.Reset();
}

}  // namespace
}  // namespace argand::gpusim
