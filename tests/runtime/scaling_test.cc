#include "runtime/artifact/scaling.h"

#include "gmock/gmock.h"

#include "tests/runtime/program_builder.h"

namespace argand {
namespace {

class ScalingTest : public testing::Test {
 protected:
  uint32_t Kernel(int64_t tasks, float cycles, std::vector<uint32_t> after = {}) {
    const uint32_t node =
        builder_.AddNode(schema::CpuKernelT{.tasks = tasks}, {}, std::move(after));
    builder_.entry().nodes[node]->cycles = cycles;
    return node;
  }

  Scaling On(int cores) { return EstimateScaling(builder_.entry(), cores); }

  ProgramBuilder builder_{schema::Target::Cpu};
};

TEST_F(ScalingTest, FollowsAmdahlsLaw) {
  Kernel(1, 10, {Kernel(8, 80)});
  EXPECT_DOUBLE_EQ(On(4).speedup, 90.0 / (20 + 10));
  EXPECT_DOUBLE_EQ(On(4).serial_fraction, 20.0 / 90);
  EXPECT_DOUBLE_EQ(On(1).speedup, 1);
}

TEST_F(ScalingTest, ALastRoundOfFewTasksLeavesCoresIdle) {
  Kernel(5, 50);
  EXPECT_DOUBLE_EQ(On(4).speedup, 2.5);
}

TEST_F(ScalingTest, IndependentKernelsShareTheCores) {
  Kernel(4, 4, {Kernel(2, 20), Kernel(2, 20)});
  EXPECT_DOUBLE_EQ(On(4).speedup, 4);
}

TEST_F(ScalingTest, WorkThatEachCoreRepeatsGainsNothing) {
  Kernel(2, 0);
  EXPECT_DOUBLE_EQ(EstimateScaling(builder_.entry(), {{4, 2}}, {{4, 4}}, 2).speedup, 1.5);
}

TEST_F(ScalingTest, UncountedWorkPromisesNothing) {
  Kernel(8, NAN, {Kernel(8, 0)});
  EXPECT_EQ(On(4).speedup, 1);
}

}  // namespace
}  // namespace argand
