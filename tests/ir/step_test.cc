// What makes a program a step, and how the interpreter runs one.
#include "tests/ir/known_values.h"
#include "tests/ir/test_module.h"
#include "tests/support/status_matchers.h"

namespace argand::ir {
namespace {

constexpr char kCounter[] = R"(!T = tensor<1xi64>
  argand.initial "total" = dense<10> : !T
  func.func @add(%total: !T {argand.state = "total"}, %n: !T {argand.input = "n"})
      -> (!T {argand.state = "total"}, !T {argand.output = "before"}) {
    %digit = argand.check_index "digit" %n below 10 : !T
    %sum = argand.add %total, %digit : !T
    return %sum, %total : !T, !T
  })";

TEST(StepTest, StateCarriesOverFromItsInitialValue) {
  ASSERT_OK_AND_ASSIGN(TestModule counter, TestModule::Parse(kCounter));
  ASSERT_OK(counter.Run({{"n", I64s({3})}}));
  ASSERT_OK_AND_ASSIGN(const NamedArrays outputs, counter.Run({{"n", I64s({4})}}));
  EXPECT_EQ(outputs, (NamedArrays{{"before", I64s({13})}}));
  EXPECT_EQ(counter.state().at("total"), I64s({17}));
}

TEST(StepTest, ABadIndexNamesItsLineAndChangesNoState) {
  ASSERT_OK_AND_ASSIGN(TestModule counter, TestModule::Parse(kCounter));
  EXPECT_EQ(counter.Run({{"n", I64s({10})}}).status(),
            absl::OutOfRangeError("test.mlir:5: digit 10 is outside [0, 10)"));
  EXPECT_THAT(counter.Run({{"n", I64s({-1})}}), FailsWith("digit -1 is outside"));
  EXPECT_EQ(counter.state().at("total"), I64s({10}));
}

TEST(StepTest, InputsMustMatchTheSignature) {
  EXPECT_THAT(InterpretText(kCounter), FailsWith("input 'n' is missing"));
  EXPECT_THAT(InterpretText(kCounter, {{"n", I32s({1})}}),
              FailsWith("input 'n' must be i64[1], but is i32[1]"));
  EXPECT_THAT(InterpretText(kCounter, {{"n", I64s({1})}, {"m", I64s({1})}}),
              FailsWith("entry point 'add' has no input 'm'"));
}

TEST(StepTest, TheInterpreterRefusesALiteral) {
  EXPECT_THAT(InterpretText(R"(func.func @f() {
                                 %0 = argand.literal dense<0.1> : tensor<f64> as tensor<f32>
                                 return
                               })"),
              FailsWith("test.mlir:2: literal: cannot be interpreted"));
}

TEST(StepTest, MalformedProgramsAreRefused) {
  const std::pair<std::string, std::string> programs[] = {
      {"module {}", "the program has no entry point"},
      {"module { module {} }", "holds entry points and initial values, not builtin.module"},
      {"func.func private @f()", "entry point 'f': the body must be one block"},
      {"func.func @f() { call @f() : () -> ()  return }", "func.call is not an op of Argand's"},
      {"func.func @f(%x: !T) { return }", "each argument needs argand.state or argand.input"},
      {R"(func.func @f(%x: f32 {argand.input = "x"}) { return })",
       "not a statically shaped tensor"},
      {R"(func.func @f(%x: !T {argand.input = "x"}, %y: !T {argand.input = "x"}) { return })",
       "the name 'x' is used twice"},
      {R"(func.func @f(%x: !T {argand.input = "x"}) -> (!T {argand.state = "w"}) { return %x : !T })",
       "state 'w' must be an argument"},
      {R"(func.func @f(%w: !T {argand.state = "w"}) { return }
          func.func @g(%w: tensor<f64> {argand.state = "w"}) { return })",
       "entry point 'g': state 'w' is both f32[] and f64[]"},
  };
  for (const auto& [program, error] : programs) {
    EXPECT_THAT(TestModule::Parse("!T = tensor<f32>\n" + program), FailsWith(error)) << program;
  }
}

}  // namespace
}  // namespace argand::ir
