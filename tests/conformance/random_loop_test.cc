// Random loops, rolled on each back end, against the unrolled program on the interpreter.
#include "tests/conformance/random_loop.h"

#include "absl/strings/match.h"

#include "tests/conformance/runner.h"
#include "tests/conformance/seeds.h"
#include "tests/ir/test_module.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

class RandomLoopTest : public testing::TestWithParam<uint64_t> {
 protected:
  void ExpectAgreement(const absl::StatusOr<NamedArrays>& actual, const std::string& where) {
    ASSERT_OK(actual) << where;
    for (const auto& [name, value] : expected) {
      EXPECT_TRUE(Agrees(actual->at(name), value, 1e-10, /*floor=*/1)) << name << " " << where;
    }
  }

  NamedArrays expected;
};

INSTANTIATE_TEST_SUITE_P(Seed, RandomLoopTest, Seeds(40), testing::PrintToStringParamName());

TEST_P(RandomLoopTest, AgreesWithTheUnrolledProgram) {
  const auto [program, inputs] = GenerateLoop(GetParam());
  ASSERT_OK_AND_ASSIGN(const std::string text, program.ToMlir());
  ASSERT_OK_AND_ASSIGN(expected,
                       ir::InterpretText(text, inputs, "infer-dtypes,func.func(autodiff)"));
  // The second cuts each loop to bound its history, and the third to stay in a tiny cache.
  for (const char* passes :
       {"autodiff,simplify,shape-loops", "autodiff{history-bytes=0},simplify,shape-loops",
        "autodiff,simplify,shape-loops{arch='x86-64-v2,l2=64'}"}) {
    const std::string pipeline = absl::StrCat(
        "infer-dtypes,func.func(drop-idle-stops,roll-loops,inline-composites,", passes, ")");
    ExpectAgreement(ir::InterpretText(text, inputs, pipeline), passes);
  }
  for (const Engine engine : CompiledEngines()) {
    absl::StatusOr<NamedArrays> actual = RunOnce(engine, program, inputs, {.threads = 3});
    ExpectAgreement(actual, testing::PrintToString(engine));
  }
}

// The others are too short, or their trips take turns.
TEST(RandomLoops, AreMostlyRolled) {
  int rolled = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    ASSERT_OK_AND_ASSIGN(const std::string text, GenerateLoop(seed).program.ToMlir());
    ASSERT_OK_AND_ASSIGN(
        const auto module,
        ir::TestModule::Parse(text, "infer-dtypes,func.func(drop-idle-stops,roll-loops)"));
    rolled += int{absl::StrContains(module.Print(), "scan_loop")};
  }
  EXPECT_GE(rolled, 75);
}

}  // namespace
}  // namespace argand::conformance
