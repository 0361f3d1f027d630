// Kernels that LLVM compiled, as it does Argand's, give the host's results.
#include <random>

#include "support/float16.h"
#include "tests/gpusim/tests/fixture.h"
#include "tests/gpusim/tests/llvm_formulas.h"

namespace argand::gpusim {
namespace {

constexpr int kThreads = 64;

class LlvmTest : public StandInTest {
 protected:
  void SetUp() override {
    StandInTest::SetUp();
    ASSERT_CUDA(Load(ptx)) << log;
  }

  std::vector<float> RandomFloats(int count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    return values;
  }

  std::string ptx = ReadFile(GPUSIM_LLVM_PTX).value();
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed): tests repeat.
};

TEST_F(LlvmTest, TheKernelsHoldWhatTheyAreMeantToExercise) {
  for (const char* text : {"call.uni", ".global .align", "mul.hi.u64", "shf.l.wrap", "copysign",
                           "cas.b64", "ld.global.nc.v", "cvt.rn.f16.f32", "cvt.rn.bf16.f32",
                           "shfl.sync", "bar.sync", "st.local"}) {
    EXPECT_NE(ptx.find(text), std::string::npos) << text;
  }
}

TEST_F(LlvmTest, ArithmeticMatchesTheHostBitForBit) {
  const std::vector<float> x = RandomFloats(4 * kThreads);
  std::vector<Word> words(kThreads);
  std::vector<Word> expected(kThreads * kLlvmFormulas);
  for (int i = 0; i < kThreads; ++i) {
    words[i] = random();
    LlvmFormulas(words[i], Floats4{x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]},
                 &expected[i * kLlvmFormulas]);
  }
  const CUdeviceptr out = Allocate(expected.size() * sizeof(Word));
  ASSERT_CUDA(Execute("Formulas", 1, kThreads, Upload(words), Upload(x), out));
  EXPECT_EQ(Download<Word>(out, expected.size()), expected);
}

TEST_F(LlvmTest, ConvertsToAndFromSixteenBits) {
  std::vector<float> x = RandomFloats(kThreads);
  const CUdeviceptr sums = Allocate(4 * kThreads);
  ASSERT_CUDA(Execute("Narrow", 1, kThreads, Upload(x), Allocate(2 * kThreads),
                      Allocate(2 * kThreads), sums));
  for (float& value : x)
    value = static_cast<double>(Float16(value)) + static_cast<double>(BFloat16(value));
  EXPECT_EQ(Download<float>(sums, kThreads), x);
}

TEST_F(LlvmTest, ReducesAcrossWarpsAndClaimsAWord) {
  for (const Word before : {0, 5}) {
    const CUdeviceptr sum = Upload<Word>({before});
    ASSERT_CUDA(Execute("SumOfThreadIndices", 1, kThreads, sum));
    EXPECT_EQ(Download<Word>(sum, 1)[0], before == 0 ? 63 * 64 / 2 : before);
  }
}

}  // namespace
}  // namespace argand::gpusim
