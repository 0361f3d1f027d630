// The part of Verify that checks a convolution.
#pragma once

#include <span>

#include "absl/status/status.h"

#include "runtime/artifact/schema_generated.h"

namespace argand {

absl::Status VerifyConvolution(const schema::ConvolutionT& convolution,
                               std::span<const schema::Operand> operands);

}  // namespace argand
