// Kernels that nvcc compiled give the host's results.
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "support/float16.h"
#include "tests/gpusim/tests/fixture.h"
#include "tests/gpusim/tests/formulas.h"

namespace argand::gpusim {
namespace {

class InterpreterTest : public StandInTest {
 protected:
  template <typename T>
  void CheckRealFormulas(const char* kernel) {
    // The large magnitudes take the slow paths of sin and cos, with their tables and carries.
    std::vector<T> in(96);
    for (T& x : in) x = std::ldexp(std::normal_distribution<T>()(random), random() % 60 - 10);
    const CUdeviceptr out = Allocate(in.size() * kRealFormulas * sizeof(T));
    ASSERT_CUDA(Execute(kernel, 2, 48, Upload(in), out));
    const std::vector<T> actual = Download<T>(out, in.size() * kRealFormulas);
    for (size_t i = 0; i < in.size(); ++i) {
      std::array<T, kRealFormulas> expected;
      RealFormulas(in[i], expected.data());
      for (int j = 0; j < kRealFormulas; ++j) {
        EXPECT_NEAR(actual[i * kRealFormulas + j], expected[j],
                    4 * std::numeric_limits<T>::epsilon() * std::abs(expected[j]))
            << "formula " << j << " of " << in[i];
      }
    }
  }

  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed): tests repeat.
};

TEST_F(InterpreterTest, RunsVectorAccessesWithAMaskedTail) {
  std::vector<float> x(4 * 70);
  std::iota(x.begin(), x.end(), 0);
  const CUdeviceptr y = Upload(std::vector<float>(x.size(), 1));
  ASSERT_CUDA(Execute("Axpy", 2, 64, 2.0F, Upload(x), y, 70));
  for (float& value : x) value = 2 * value + 1;
  EXPECT_EQ(Download<float>(y, x.size()), x);
}

TEST_F(InterpreterTest, IntegerArithmeticMatchesTheHost) {
  std::vector<uint64_t> in(2 * 100);
  for (uint64_t& value : in) value = static_cast<int64_t>(random()) >> (random() % 3 * 20);
  std::vector<uint64_t> expected(100 * kIntegerFormulas);
  for (int i = 0; i < 100; ++i) {
    IntegerFormulas(in[2 * i], in[2 * i + 1], &expected[i * kIntegerFormulas]);
  }
  const CUdeviceptr out = Allocate(expected.size() * 8);
  ASSERT_CUDA(Execute("Integers", 1, 100, Upload(in), out));
  EXPECT_EQ(Download<uint64_t>(out, expected.size()), expected);
}

TEST_F(InterpreterTest, FloatFunctionsMatchLibm) { CheckRealFormulas<float>("Floats"); }

TEST_F(InterpreterTest, DoubleFunctionsMatchLibm) { CheckRealFormulas<double>("Doubles"); }

TEST_F(InterpreterTest, PackedHalvesRoundOnce) {
  std::vector<float> in(64);
  for (float& x : in) x = std::normal_distribution<float>()(random);
  const CUdeviceptr out = Allocate(128 * sizeof(float));
  ASSERT_CUDA(Execute("Halves", 1, 32, Upload(in), out));
  const std::vector<float> actual = Download<float>(out, 128);
  for (int i = 0; i < 64; ++i) {
    const auto half = static_cast<double>(Float16(in[i]));
    const auto brain = static_cast<double>(BFloat16(in[i]));
    EXPECT_EQ(actual[i / 2 * 4 + i % 2], static_cast<double>(Float16(half * half)));
    EXPECT_EQ(actual[i / 2 * 4 + i % 2 + 2], static_cast<double>(BFloat16(brain * brain + brain)));
  }
}

TEST_F(InterpreterTest, DivergentLanesMeetAtShufflesAndBarriers) {
  std::vector<int> expected(2);
  for (int i = 0; i < 2048; ++i) expected[i / 1024] += Walk(i + 1).steps;
  const CUdeviceptr sums = Allocate(8);
  ASSERT_CUDA(Execute("SumOfWalks", 2, 1024, sums));
  EXPECT_EQ(Download<int>(sums, 2), expected);
}

TEST_F(InterpreterTest, ShufflesStayInTheirSegments) {
  const CUdeviceptr out = Allocate(96 * 4);
  ASSERT_CUDA(Execute("ScanAndVote", 1, 32, out));
  const std::vector<int> actual = Download<int>(out, 96);
  for (int lane = 0; lane < 32; ++lane) {
    const int first = lane / 8 * 8;
    EXPECT_EQ(actual[lane], (first + lane) * (lane - first + 1) / 2);
    EXPECT_EQ(actual[32 + lane], 8 * first + 28);
    EXPECT_EQ(actual[64 + lane], 0x11111111);
  }
}

TEST_F(InterpreterTest, DynamicSharedMemoryHasTheLaunchsSize) {
  CUdeviceptr in = Upload<int>({1, 2, 3, 4, 5, 6, 7, 8, 9});
  CUdeviceptr out = Allocate(36);
  std::array<void*, 2> arguments = {&in, &out};
  const auto launch = [&](unsigned bytes) {
    return cuLaunchKernel(Kernel("Transpose"), 1, 1, 1, 3, 3, 1, bytes, stream, arguments.data(),
                          nullptr);
  };
  ASSERT_CUDA(launch(36));
  EXPECT_THAT(Download<int>(out, 9), testing::ElementsAre(1, 4, 7, 2, 5, 8, 3, 6, 9));
  ASSERT_CUDA(launch(35));
  EXPECT_CAUGHT(Finish(), CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access in shared memory");
  EXPECT_CAUGHT(launch(49153), CUDA_ERROR_INVALID_VALUE, "dynamic shared memory");
}

TEST_F(InterpreterTest, AtomicsRaceWithNeitherBlocksNorStreams) {
  const CUdeviceptr tally = Upload(std::vector<uint64_t>(4));
  ASSERT_CUDA(Launch("Claim", 4, 50, tally));
  stream = NewStream();
  ASSERT_CUDA(Launch("Claim", 4, 50, tally));
  ASSERT_CUDA(cuCtxSynchronize());
  EXPECT_THAT(Download<uint64_t>(tally, 4),
              testing::ElementsAre(testing::Gt(0), 1, 200 * 199, 199));
}

TEST_F(InterpreterTest, CountsSectorsPerRequest) {
  const CUdeviceptr from = Upload(std::vector<int>(512));
  // A warp's store covers 4 sectors; its load covers 1, 4 or 32.
  for (const auto& [stride, sectors] : {std::pair{0, 2.5}, std::pair{1, 4.0}, std::pair{8, 18.0}}) {
    probe.Reset();
    ASSERT_CUDA(Execute("Gather", 1, 64, Allocate(256), from, stride));
    EXPECT_EQ(probe.KernelTraffic("Gather").SectorsPerRequest(), sectors);
    EXPECT_EQ(probe.Count().bytes_moved, stride == 0 ? 264 : 512);
  }
}

}  // namespace
}  // namespace argand::gpusim
