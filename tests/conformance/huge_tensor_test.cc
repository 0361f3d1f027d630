// A tensor of more than 2³¹ elements, run whole. It needs gigabytes, and is too large for the
// stand-in driver, so it is run by hand; tests/codegen/index_width.mlir checks the generated code.
#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

class HugeTensorTest : public testing::TestWithParam<Engine> {};

INSTANTIATE_TEST_SUITE_P(, HugeTensorTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(HugeTensorTest, IsIndexedIn64Bits) {
  constexpr int64_t kSize = (int64_t{1} << 31) + 1024;
  Program program;
  const Variable x = program.Buffer("x", DType::kU8, {kSize}, Zeros());
  const Tensor far = program.Input("far", DType::kI64, {1});
  x.Assign(Select(Equal(program.Iota({kSize}, 0), far), 7, x));
  program.AddEntry("write", {});
  program.AddEntry(
      "read",
      {{"at", Gather(x, 0, far)}, {"end", Sum(Slice(x, 0, kSize - 9, kSize))}, {"all", Sum(x)}});
  ASSERT_OK_AND_ASSIGN(const auto runner, Runner::Create(GetParam(), program));
  const NamedArrays inputs = {{"far", Array::Of<int64_t>({1}, {kSize - 3})}};
  ASSERT_OK(runner->Run(inputs, "write"));
  ASSERT_OK_AND_ASSIGN(const NamedArrays outputs, runner->Run(inputs, "read"));
  for (const char* name : {"at", "end", "all"}) EXPECT_EQ(outputs.at(name).at(0), 7.0) << name;
}

}  // namespace
}  // namespace argand::conformance
