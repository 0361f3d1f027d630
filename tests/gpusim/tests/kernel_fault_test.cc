// Each fault planted in a kernel is caught, and its correct twin is not.
#include <dlfcn.h>

#include "tests/gpusim/tests/fixture.h"

namespace argand::gpusim {
namespace {

using KernelFaultTest = StandInTest;

TEST_F(KernelFaultTest, AStoreOneBytePastTheEnd) {
  const CUdeviceptr from = Upload(std::vector<char>(40));
  EXPECT_CUDA(Execute("CopyBytes", 1, 33, Allocate(33), from));
  EXPECT_EQ(Execute("CopyBytes", 1, 34, Allocate(33), from), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(probe.LastViolation(), testing::HasSubstr("kernel CopyBytes"));
  // The fault is sticky.
  CUdeviceptr address = 0;
  EXPECT_CAUGHT(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds");
}

TEST_F(KernelFaultTest, AMisalignedVector) {
  const CUdeviceptr x = Upload(std::vector<float>(16));
  EXPECT_CUDA(Execute("Axpy", 1, 1, 1.0F, x + 16, x, 1));
  EXPECT_CAUGHT(Execute("Axpy", 1, 1, 1.0F, x + 24, x, 1), CUDA_ERROR_MISALIGNED_ADDRESS,
                "only 8-byte aligned");
}

TEST_F(KernelFaultTest, AnUninitialisedByte) {
  const CUdeviceptr from = Allocate(8);
  ASSERT_CUDA(cuMemsetD8Async(from, 1, 7, stream));
  EXPECT_CUDA(Execute("Gather", 1, 1, Allocate(8), from, 1));
  EXPECT_CAUGHT(Execute("Gather", 1, 2, Allocate(8), from, 1), CUDA_ERROR_LAUNCH_FAILED,
                "uninitialised memory at offset 7");
}

TEST_F(KernelFaultTest, MemoryFreedBeforeTheKernelRan) {
  const CUdeviceptr from = Upload<char>({1});
  ASSERT_CUDA(Launch("CopyBytes", 1, 1, Allocate(1), from));
  ASSERT_CUDA(cuMemFree(from));
  EXPECT_CAUGHT(Finish(), CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds");
}

TEST_F(KernelFaultTest, AModuleUnloadedBeforeTheKernelRan) {
  ASSERT_CUDA(Launch("Bounded", 1, 1));
  ASSERT_CUDA(cuModuleUnload(module));
  EXPECT_CAUGHT(Finish(), CUDA_ERROR_LAUNCH_FAILED, "unloaded");
}

TEST_F(KernelFaultTest, ARaceOnGlobalMemoryInEveryOrder) {
  const CUdeviceptr bytes = Upload(std::vector<char>(65));
  for (int seed = 0; seed < 4; ++seed) {
    probe.SetSeed(seed);
    EXPECT_CUDA(Execute("CopyBytes", 64, 1, bytes, bytes));
    EXPECT_CAUGHT(Execute("CopyBytes", 2, 32, bytes, bytes + 1), CUDA_ERROR_LAUNCH_FAILED,
                  "race between blocks");
    EXPECT_CAUGHT(Execute("CopyBytes", 1, 64, bytes, bytes + 1), CUDA_ERROR_LAUNCH_FAILED,
                  "race between warps");
  }
}

TEST_F(KernelFaultTest, MisusedSharedMemory) {
  const CUdeviceptr out = Allocate(256);
  EXPECT_CUDA(Execute("Exchange", 1, 64, out, 1, 64));
  EXPECT_CAUGHT(Execute("Exchange", 1, 64, out, 1, 0), CUDA_ERROR_LAUNCH_FAILED,
                "race between threads");
  EXPECT_CAUGHT(Execute("Exchange", 1, 64, out, 64, 64), CUDA_ERROR_LAUNCH_FAILED,
                "uninitialised read in shared memory");
  EXPECT_CAUGHT(Execute("Exchange", 1, 64, out, 128, 64), CUDA_ERROR_ILLEGAL_ADDRESS,
                "out-of-bounds access in shared memory");
}

TEST_F(KernelFaultTest, ABarrierThatSomeLanesOrWarpsSkip) {
  for (const int threads : {16, 32}) {
    EXPECT_CAUGHT(Execute("Exchange", 1, 64, Allocate(256), 0, threads), CUDA_ERROR_LAUNCH_FAILED,
                  "divergent barrier");
  }
}

TEST_F(KernelFaultTest, BadShuffles) {
  const CUdeviceptr out = Allocate(128);
  EXPECT_CUDA(Execute("Shuffle", 1, 32, out, 0xFFU, 8, 7));
  EXPECT_CAUGHT(Execute("Shuffle", 1, 32, out, ~0U, 8, 8), CUDA_ERROR_LAUNCH_FAILED,
                "reads lane 8");
  EXPECT_CAUGHT(Execute("Shuffle", 1, 32, out, 0xFFU, 9, 0), CUDA_ERROR_LAUNCH_FAILED,
                "lane 8's mask 0xff omits it");
}

TEST_F(KernelFaultTest, LaunchLimits) {
  EXPECT_CUDA(Execute("Bounded", 1, 128));
  EXPECT_CAUGHT(Launch("Bounded", 0, 1), CUDA_ERROR_INVALID_VALUE, "the grid 0x1x1");
  EXPECT_CAUGHT(Launch("Bounded", 1, 1025), CUDA_ERROR_INVALID_VALUE, "the block 1025x1x1");
  EXPECT_CAUGHT(Launch("Bounded", 1, 129), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "allow 128");
}

using ProcessDeathTest = StandInTest;

TEST_F(ProcessDeathTest, TheHostCannotReadDeviceMemory) {
  const auto* address = reinterpret_cast<volatile const int*>(Upload<int>({1}));
  EXPECT_DEATH(static_cast<void>(*address + 1), "");
}

TEST_F(ProcessDeathTest, AnIgnoredViolationFailsTheProcess) {
  EXPECT_EXIT((cuMemFree(8), std::exit(0)), testing::ExitedWithCode(1), "failing the process");
}

TEST_F(ProcessDeathTest, AnUnversionedNameAborts) {
  EXPECT_DEATH(reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "cuMemAlloc"))(), "old ABI");
}

}  // namespace
}  // namespace argand::gpusim
