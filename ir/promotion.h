// Which dtype an op computes in when its operands differ. The rules are PyTorch's.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include "support/dtype.h"

namespace argand::ir {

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
