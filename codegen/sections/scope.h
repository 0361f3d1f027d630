// Turns a body's nodes into code, at one level of a loop nest. A schedule only opens loops and says
// which axes they run over; each value is emitted once, as far out as its axes allow, and is a
// vector only if it differs between lanes.
#pragma once

#include "codegen/sections/section.h"
#include "codegen/values/memory.h"

namespace argand::codegen {

// Where the loops are along one axis: at `first`, or at the `lanes` points that start there.
struct Binding {
  int axis;
  // If it `is_aligned`, a multiple of `lanes`, counted from the start of its run if there is one.
  Val first;
  int64_t lanes = 1;
  // The lanes that lie inside the axis, unless all do. At least one does.
  std::optional<Val> mask;

  // The axis is walked in runs of `length` points, which spares most divisions of `first`. It lies
  // in run `number`, at `step` if that is known. Lanes lie in one run, which must be contiguous.
  struct Run {
    Val number;
    int64_t length;
    std::optional<int64_t> step;
  };
  std::optional<Run> run;
  bool is_aligned = true;
};

// The last vector of an axis that `lanes` does not divide.
Binding Tail(const Section& section, int axis, int64_t lanes);

// Loops over the vectors of `axis` that start in [begin, end): the whole ones, and then the tail.
void ForVectorsAlong(const Section& section, int axis, Val begin, Val end, int64_t lanes,
                     llvm::function_ref<void(const Binding&)> body);

// A scope emits into the block where it is made. Of nested scopes, at most one binding has lanes.
class Scope {
 public:
  explicit Scope(const Section& section);
  // The same with `bindings` inside it. Where `is_active` is false, a GPU thread runs only to take
  // part in shuffles and barriers: its values are unused, and it reports no fault.
  Scope(const Section& section, llvm::ArrayRef<Binding> bindings,
        std::optional<Val> is_active = {});
  Scope(Scope& outer, llvm::ArrayRef<Binding> bindings);

  const Section& section() const { return section_; }
  // Null if no axis is bound with lanes.
  const Binding* vector_binding() const;
  int64_t lanes() const { return vector_binding() != nullptr ? vector_binding()->lanes : 1; }

  // Reductions and products are the schedule's to compute.
  void Define(const Node* sum, Val value);
  // Supplies the value of a node that belongs in this scope, so that it is not computed again.
  void Remember(const Node* node, Val value) { values_.try_emplace(node, value); }
  Val Evaluate(const Node* node);

  // Vector accesses in this scope and those inside it prefetch the address that lies `steps`
  // further along `axis`, where that is too far for the hardware's prefetcher.
  void LookAhead(int axis, int64_t steps) { ahead_ = {axis, steps}; }

  // Computes all the values first, since a store may overwrite state that another one needs.
  void Write(llvm::ArrayRef<const Store*> stores);
  void WriteAll() { Write(llvm::to_vector(llvm::make_pointer_range(section_.body.stores))); }

 private:
  // How the lanes of an access lie in memory.
  enum class Spacing { kUniform, kAdjacent, kStrided, kScattered };

  // The outermost scope that knows all that `node` depends on.
  Scope& HomeOf(const Node& node);
  Val EvaluateInBranch(const Node* node);
  Val Compute(const Node& node);
  // A kChoose whose lanes agree.
  Val Branch(const Node& choice);
  void ReportFault(ir::CheckIndexOp op, Val x);

  const Binding& BindingOf(int axis) const;
  // In the first lane, or in each lane if they differ.
  Val FirstIndex(const ir::Index& index);
  Val LaneIndex(const ir::Index& index);
  Val Variable(int variable, bool each_lane);

  Spacing SpacingOf(const ir::Index& index) const;
  std::optional<Shape> OffsetsOf(const ir::Index& index) const;
  Strided LayoutOf(const ir::Index& index, DType dtype) const;
  // Of the first lane.
  Val Address(int64_t buffer, const ir::Index& index);
  Val AddressOrStart(const Node& load, Val condition);
  Val AddressNearBuffer(const Node& load, const Strided& layout);
  int64_t AlignmentOf(const ir::Index& index, DType dtype, int64_t lanes) const;
  void PrefetchAhead(Val pointer, const ir::Index& index, DType dtype, bool writes) const;
  Val Read(const Node& load);
  Val ReadOnGpu(const Node& load, int64_t lanes, std::optional<Val> condition);
  // Of lanes that lie side by side, or nearly so.
  Val ReadNear(const Node& load, std::optional<Val> condition);
  Val ReadScattered(const Node& load, std::optional<Val> condition);
  void Write(const Store& store, llvm::ArrayRef<Val> parts);

  const Section& section_;
  Scope* outer_ = nullptr;
  // The outermost scope, if this one made it.
  std::unique_ptr<Scope> root_;
  mlir::Block* block_;
  std::optional<Val> is_active_;
  llvm::SmallVector<Binding, 2> bindings_;
  // Bound here or further out. Axes of extent 1 appear in no index, and need no binding.
  ir::AxisSet bound_ = 0;
  std::optional<std::pair<int, int64_t>> ahead_;
  bool holds_sums_ = false;
  bool is_branch_ = false;
  llvm::DenseMap<const Node*, Val> values_;
};

}  // namespace argand::codegen
