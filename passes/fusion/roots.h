// The first half of fusion: which values are computed once, and which again by each of their users.
#pragma once

#include "llvm/ADT/SetVector.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "ir/ops.h"
#include "passes/fusion/epilogues.h"
#include "passes/fusion/lifetimes.h"
#include "passes/machine.h"

namespace argand::passes {

// The instructions of an elementary function, and about what a store and a load cost if the value
// has left the caches in between.
inline constexpr double kExpensive = 20, kMostRepeated = 1.5 * kExpensive;

// What the op costs for each element of its result.
double InstructionsOf(mlir::Operation* op);
// What an element in memory costs to load or store, in bytes.
int64_t TrafficPerElement(mlir::Value value);

// A root is computed at one place, and reaches memory unless all its users join it there. Every
// other op is copied into each fusion that needs it.
class Roots {
 public:
  // Gives each result of `entry` a root of its own, and each matmul its own views.
  Roots(mlir::func::FuncOp entry, const Machine& machine, Leeway leeway);

  void Add(llvm::ArrayRef<mlir::Value> values);
  void Remove(const llvm::DenseSet<mlir::Value>& values);

  // In program order.
  llvm::ArrayRef<mlir::Operation*> ops() const { return ops_; }

  // Whether `value` is a root, or is in memory to begin with.
  bool IsSource(mlir::Value value) const;
  // Whether `value` is a root only because that seemed faster than computing it again.
  bool IsOptional(mlir::Value value) const { return optional_.contains(value); }
  // Whether `value` is a root so that its operands need not wait for its readers, as a sum of
  // gradients is. Joining those readers would undo that.
  bool FreesOperands(mlir::Value value) const { return freeing_.contains(value); }
  // Whether `value` repeats an earlier root, and so must not join an earlier kernel.
  bool IsRepeat(mlir::Value value) const { return repeats_.contains(value); }

 private:
  void IsolateCollectives(mlir::func::FuncOp entry);
  void IsolateResults(mlir::func::FuncOp entry);
  void IsolateMatmulOperand(mlir::OpOperand& operand, const Machine& machine);
  void IsolateConvolution(ir::ConvolutionOp op);
  void StoreIfFlattened(mlir::Value windowed);
  // The source that a matmul's operand is windows of, if a CPU can read them where they lie.
  mlir::Value WindowedSource(mlir::OpOperand& operand, const Machine& machine) const;
  // Puts `stored` in memory, and gives `operand` its own copy of the views in between.
  void ReadInPlace(mlir::OpOperand& operand, mlir::Value stored);
  void IsolateTransform(ir::FftOp fft, const Machine& machine);
  void ChooseOptionalRoots(mlir::func::FuncOp entry, const Machine& machine);
  // With `lifetimes`, the arena's size counts too.
  void StoreWhereCheaper(mlir::func::FuncOp entry, const Machine& machine,
                         const Lifetimes* lifetimes);

  llvm::DenseSet<mlir::Value> values_, optional_, freeing_, repeats_;
  // Those that attention's kernels write. No reader may look through them to the op.
  llvm::DenseSet<mlir::Value> attended_;
  std::vector<mlir::Operation*> ops_;
};

}  // namespace argand::passes
