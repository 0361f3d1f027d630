// What the backward walk builds on: each primitive's gradient, and copies of checkpoints.
#pragma once

#include <deque>

#include "mlir/IR/IRMapping.h"

#include "passes/rewriting.h"

namespace argand::passes {

// The gradients of the `wanted` operands of `op`, in their order, given its result's gradient `g`.
// Each may still have the result's dtype, and the axes along which the operand was broadcast.
// Emits an error and fails for an op that has no rule.
mlir::FailureOr<llvm::SmallVector<Val>> OperandGradients(mlir::Operation* op, Val g,
                                                         llvm::ArrayRef<unsigned> wanted);

// The same for a solver, given the gradient of each result, or null where none has arrived.
mlir::FailureOr<llvm::SmallVector<Val>> SolverGradients(ir::Builder& builder, mlir::Operation* op,
                                                        llvm::ArrayRef<Val> seeds,
                                                        llvm::ArrayRef<unsigned> wanted);

// Gives a backward walk its own copy of each checkpoint's ops, so that it reads only the inputs of
// the original. Gradients still follow the original ops: a copy only supplies equal values.
class Checkpoints {
 public:
  // Finds those that end before `end`, which is a `grad` or its block's terminator.
  explicit Checkpoints(mlir::Operation* end);

  bool Hold(mlir::Operation* op) const { return innermost_.contains(op); }

  // The op whose operands and results the rule for `op` reads. The first request for an op of a
  // checkpoint builds the copy of it, after the gradient `g` that has arrived there.
  mlir::Operation* ForRule(mlir::Operation* op, Val g);

 private:
  struct Checkpoint {
    mlir::Attribute name;
    Checkpoint* parent;
    // Those of the checkpoints within it too.
    std::vector<mlir::Operation*> ops;
    bool is_copied = false;
    mlir::IRMapping copies;
  };

  static void Copy(Checkpoint& checkpoint, Val after);

  std::deque<Checkpoint> checkpoints_;
  llvm::DenseMap<mlir::Operation*, Checkpoint*> innermost_;
};

}  // namespace argand::passes
