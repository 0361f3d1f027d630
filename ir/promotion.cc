#include "ir/promotion.h"

#include <algorithm>
#include <optional>

namespace argand::ir {
namespace {

int KindOf(DType dtype) {
  if (IsInexact(dtype)) return IsComplex(dtype) ? 3 : 2;
  return IsInteger(dtype) ? 1 : 0;
}

DType PromoteEquals(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::kF16 && high == DType::kBF16) return DType::kF32;
  if (low == DType::kF64 && high == DType::kC64) return DType::kC128;
  return high;
}

DType PromoteUnequals(DType strong, DType weak) {
  if (KindOf(weak) <= KindOf(strong)) return strong;
  return IsFloat(strong) ? ComplexOf(strong) : weak;
}

}  // namespace

DType Promote(llvm::ArrayRef<Promotable> operands) {
  std::optional<DType> weaker;
  for (Strength strength : {Strength::kLiteral, Strength::kZeroDim, Strength::kTensor}) {
    std::optional<DType> common;
    for (const Promotable& operand : operands) {
      if (operand.strength != strength) continue;
      common = PromoteEquals(common.value_or(operand.dtype), operand.dtype);
    }
    if (common) weaker = PromoteUnequals(*common, weaker.value_or(*common));
  }
  return *weaker;
}

}  // namespace argand::ir
