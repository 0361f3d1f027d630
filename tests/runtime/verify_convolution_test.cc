#include "runtime/artifact/verify.h"
#include "tests/runtime/program_builder.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

using Call = schema::ConvolutionT;

// A sound convolution, after `spoil` has changed it.
absl::Status VerifyAfter(void (*spoil)(Call&)) {
  Call call;
  call.dtype = schema::DType::F32;
  call.input = {2, 4, 7};
  call.weight = {6, 2, 3};
  call.output = {2, 6, 4};
  call.strides = {2};
  call.padding = call.dilations = {1};
  call.groups = 2;
  ProgramBuilder builder(schema::Target::Cuda);
  const std::vector operands = {builder.Input("x", DType::kF32, call.input),
                                builder.Input("w", DType::kF32, call.weight),
                                builder.Output("y", DType::kF32, call.output)};
  spoil(call);
  builder.AddNode(call, operands);
  return Verify(builder.program());
}

TEST(VerifyConvolutionTest, RefusesWhatCudnnCouldNotSafelyRun) {
  EXPECT_OK(VerifyAfter([](Call&) {}));
  EXPECT_THAT(VerifyAfter([](Call& c) { c.dtype = schema::DType::I32; }), FailsWith("real float"));
  EXPECT_THAT(VerifyAfter([](Call& c) { c.dtype = schema::DType::F64; }),
              FailsWith("must hold an aligned f64[2,4,7]"));
  EXPECT_THAT(VerifyAfter([](Call& c) { c.role = schema::ConvolutionRole::Input; }),
              FailsWith("and be written"));
  EXPECT_THAT(VerifyAfter([](Call& c) { c.direct = std::make_unique<schema::CudaKernelT>(); }),
              FailsWith("the thread count"));
  for (void (*spoil)(Call&) :
       {+[](Call& c) { c.strides = {0}; }, +[](Call& c) { c.padding = {}; },
        +[](Call& c) { c.dilations = {INT64_MAX}; }, +[](Call& c) { c.groups = 0; },
        +[](Call& c) { c.groups = 1; }, +[](Call& c) { c.output[2] = 3; }}) {
    EXPECT_THAT(VerifyAfter(spoil), FailsWith("do not agree"));
  }
}

}  // namespace
}  // namespace argand
