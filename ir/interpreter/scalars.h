// The arithmetic of one element.
#pragma once

#include "mlir/IR/OperationSupport.h"

#include "ir/interpreter/elements.h"

namespace argand::ir::interpreter {

// A unary op ignores the second argument.
template <typename Wide>
using ScalarFunction = Wide (*)(Wide, Wide);

// Null where the op is not defined for that kind of number.
template <typename Wide>
ScalarFunction<Wide> FindScalarFunction(mlir::OperationName op);

template <>
ScalarFunction<int64_t> FindScalarFunction(mlir::OperationName op);
template <>
ScalarFunction<double> FindScalarFunction(mlir::OperationName op);
template <>
ScalarFunction<C128> FindScalarFunction(mlir::OperationName op);

// As IEEE 754's: NaN if either is, and -0 lies below +0.
double Maximum(double a, double b);
double Minimum(double a, double b);

}  // namespace argand::ir::interpreter
