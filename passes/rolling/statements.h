// A block as a list of statements, in which rolling looks for repetition.
//
// Constants and views are no statements. A tracer makes them early, late or only once, so they
// count as parts of the operands that use them.
#pragma once

#include "passes/rewriting.h"

namespace argand::passes {

// No fewer are worth a loop.
inline constexpr int64_t kLeastTrips = 8;

using Slots = llvm::SmallVector<mlir::OpOperand*, 4>;

// The op's operands, and then the uses in its regions of values from outside.
Slots SlotsOf(mlir::Operation* op);

// Whether both do the same to their operands, whatever those are.
bool AreAlike(mlir::Operation* a, mlir::Operation* b);

// The op that makes `value` if it is a view, or like one leaves the numbers as they are; or null.
mlir::Operation* ViewThatMakes(mlir::Value value);

class Statements {
 public:
  explicit Statements(mlir::Block& block);

  int64_t size() const { return std::ssize(ops_); }
  // Null once it has been rolled.
  mlir::Operation* operator[](int64_t position) const { return ops_[position]; }
  // Equal for statements that are alike and could be in a loop.
  llvm::ArrayRef<uint64_t> signatures() const { return signatures_; }

  // -1 for what is no statement, or was added later.
  int64_t PositionOf(mlir::Operation* op) const { return positions_.lookup_or(op, -1); }
  // The op stays in the block, but counts as dead.
  void Retire(int64_t position) { ops_[position] = nullptr; }

  // As ViewThatMakes, unless that is a statement.
  mlir::Operation* ViewOf(mlir::Value value) const;
  // What `value` is a view of, or else itself.
  mlir::Value BaseOf(mlir::Value value) const;
  // A constant or an iota that is no statement.
  bool IsLiteral(mlir::Value value) const;
  // Whether both are the same views of one value, or of equal literals.
  bool AreEqual(mlir::Value a, mlir::Value b) const;
  uint64_t HashOf(mlir::Value value) const;

 private:
  std::vector<mlir::Operation*> ops_;
  std::vector<uint64_t> signatures_;
  llvm::DenseMap<mlir::Operation*, int64_t> positions_;
};

// Whether it is a gradient or a collective, or holds what must run just once.
bool MustRunOnce(mlir::Operation* op);

}  // namespace argand::passes
