// Which dtype an op computes in when its operands differ. The rules are PyTorch's.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include "support/dtype.h"

namespace argand::ir {

// f16 and bf16, which sums and composite functions widen to f32.
constexpr bool Is16BitFloat(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

// A weaker operand changes the outcome only if it is of a higher kind: bool, integer, float,
// complex, in that order.
enum class Strength { kLiteral, kZeroDim, kTensor };

struct Promotable {
  DType dtype;
  Strength strength = Strength::kTensor;
};

// Where PyTorch would give a 16-bit complex type, this gives c64. `operands` is not empty.
DType Promote(llvm::ArrayRef<Promotable> operands);

}  // namespace argand::ir
