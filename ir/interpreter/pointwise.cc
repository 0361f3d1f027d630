
#include "ir/interpreter/evaluate.h"
#include "support/scalars.h"

namespace argand::ir::interpreter {
namespace {

// Applies `function` to each pair of elements. A unary op's only operand is passed twice.
template <typename Wide, typename Function>
Array Map(mlir::Value result, Operands operands, const Function& function) {
  const Dims shape = ShapeOf(result);
  const std::vector<Wide> lhs = WidenTo<Wide>(*operands.front(), shape);
  const std::vector<Wide> rhs = WidenTo<Wide>(*operands.back(), shape);
  std::vector<std::invoke_result_t<Function, Wide, Wide>> values(lhs.size());
  std::transform(lhs.begin(), lhs.end(), rhs.begin(), values.begin(), function);
  return Narrow(values, DTypeOf(result), shape);
}

template <typename Wide>
bool Holds(Comparison comparison, Wide a, Wide b) {
  if constexpr (!std::is_same_v<Wide, C128>) {
    if (comparison == Comparison::kLt) return a < b;
    if (comparison == Comparison::kLe) return a <= b;
    if (comparison == Comparison::kGt) return a > b;
    if (comparison == Comparison::kGe) return a >= b;
  }
  return comparison == Comparison::kEq ? a == b : a != b;
}

Array EvaluateSelect(mlir::Value selected, Operands operands) {
  const Dims shape = ShapeOf(selected);
  const std::vector<int64_t> conditions = WidenTo<int64_t>(*operands[0], shape);
  return VisitKind(DTypeOf(selected), [&]<typename Wide>(Wide) {
    std::vector<Wide> values = WidenTo<Wide>(*operands[1], shape);
    const std::vector<Wide> otherwise = WidenTo<Wide>(*operands[2], shape);
    for (size_t index = 0; index < values.size(); ++index) {
      if (conditions[index] == 0) values[index] = otherwise[index];
    }
    return Narrow(values, DTypeOf(selected), shape);
  });
}

Array EvaluatePhilox(PhiloxOp op, Operands operands) {
  const Dims shape = ShapeOf(op);
  std::vector<int64_t> bits;
  for (auto [key, stream, position] :
       llvm::zip_equal(WidenTo<int64_t>(*operands[0], shape), WidenTo<int64_t>(*operands[1], shape),
                       WidenTo<int64_t>(*operands[2], shape))) {
    bits.push_back(scalars::Philox(key, stream, position, op.getUpper()));
  }
  return Narrow(bits, DType::kI64, shape);
}

}  // namespace

std::optional<Array> EvaluatePointwise(mlir::Operation* op, Operands operands) {
  const mlir::Value result = op->getResult(0);
  if (isa<ConvertOp, StopGradientOp>(op)) return ConvertElements(*operands[0], DTypeOf(result));
  if (isa<SelectOp>(op)) return EvaluateSelect(result, operands);
  if (auto philox = dyn_cast<PhiloxOp>(op)) return EvaluatePhilox(philox, operands);
  if (isa<ComplexOp>(op)) {
    return Map<double>(result, operands, [](double re, double im) { return C128(re, im); });
  }
  return VisitKind(operands[0]->dtype(), [&]<typename Wide>(Wide) -> std::optional<Array> {
    if (auto compare = dyn_cast<CompareOp>(op)) {
      const Comparison comparison = compare.getComparison();
      return Map<Wide>(result, operands,
                       [&](Wide a, Wide b) -> int64_t { return Holds(comparison, a, b); });
    }
    const scalars::Function<Wide> function = scalars::Find<Wide>(op->getName().stripDialect());
    if (!function) return std::nullopt;
    return Map<Wide>(result, operands, function);
  });
}

}  // namespace argand::ir::interpreter
