// The shared type rules that the generated pointwise ops call.
#pragma once

#include "ir/ops.h"

namespace argand::ir {

// The kinds of number that an op accepts.
enum class Domain {
  kAny,
  kSigned,    // All but bool.
  kOrdered,   // All but complex.
  kIntegral,  // Bool and the integers.
  kInexact,   // Float and complex; the others compute in f32.
  kFloat,     // As kInexact, without complex.
};

DType ComputeDType(Domain domain, llvm::MutableArrayRef<mlir::OpOperand> operands);

// Checks that `computed` lies in `domain`, and broadcasts the operands' shapes.
mlir::FailureOr<mlir::RankedTensorType> InferPointwise(mlir::Operation* op, Domain domain,
                                                       DType computed, DType result);

}  // namespace argand::ir
