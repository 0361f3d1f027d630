// What a schedule is given to emit one fusion as one function.
#pragma once

#include "llvm/Support/MathExtras.h"

#include "codegen/values/lanes.h"
#include "ir/loops/body.h"
#include "passes/target/target.h"

namespace argand::codegen {

using ir::Body;
using ir::Buffer;
using ir::Node;
using ir::Nodes;
using ir::Store;
using Kind = Node::Kind;

inline int64_t CeilDiv(int64_t a, int64_t b) { return llvm::divideCeilSigned(a, b); }

// The position of each `check_index` among its entry point's fault sites.
using FaultSites = llvm::DenseMap<mlir::Operation*, int64_t>;

struct Section {
  const Body& body;
  const passes::Target& target;
  const FaultSites& fault_sites;

  // The function's arguments: the task or block to run, in the type of scalar indices; a pointer
  // for each buffer; the fault flag, if the body checks an index; and scratch memory, which is
  // a CPU thread's own, or shared by a GPU's block.
  Val task;
  llvm::SmallVector<Val> buffers;
  std::optional<Val> fault;
  std::optional<Val> scratch;

  // Its part of the machine's parallelism, by its part of the bytes that the launch moves.
  int64_t parallelism = 1;

  // The element type of indices that differ between lanes.
  mlir::Type lane_index_type;
  // Whether the kernel has no other section, so that what a task leaves in scratch is still there
  // for the thread's next task. The scratch's first word is 0 at first, and may serve as a tag.
  bool owns_scratch = false;
  // In a chain, the band's number, which is passed in the upper bits of the task's.
  static constexpr int kTaskBits = 32;
  std::optional<Val> band;

  mlir::ImplicitLocOpBuilder& builder() const { return task.builder(); }
  Val Index(int64_t number) const { return task.IntegerConstant(number); }
  // How many threads a CPU's section should have tasks for. One runs a whole band.
  int64_t Threads() const { return band ? 1 : target.most_threads(); }
  int64_t ExtentOf(int axis) const { return body.space.axes()[axis].extent; }
  Val LaneIndices(int64_t lanes) const { return LaneNumbers(builder(), lane_index_type, lanes); }
};

// What a schedule asks of the launch that runs its function.
struct Launch {
  // Tasks on a CPU, blocks on a GPU.
  int64_t tasks = 0;
  int64_t scratch_bytes = 0;
};

// A load or a store, as the cost models see it.
struct Access {
  const ir::Index* index;
  DType dtype;
  // Null for a store.
  const Node* load = nullptr;
};
using Accesses = llvm::SmallVector<Access>;

// All the loads and stores of a body.
Accesses AccessesOf(const Body& body);
// The loads that evaluating `nodes` makes, other than those that feed a reduction or a product.
Accesses LoadsBehind(llvm::ArrayRef<const Node*> nodes);
// The stores, and the loads behind what they store.
Accesses AccessesOfStores(const Body& body);

// The axes of a matmul's loops.
inline constexpr int kBatch = 0, kM = 1, kN = 2, kK = 3;

// A complex product arrives as up to four real ones, which share their operands.
struct Products {
  explicit Products(const Body& body);

  int64_t count() const { return std::ssize(all); }
  DType dtype() const { return all[0]->dtype; }

  llvm::SmallVector<const Node*> all;
  llvm::SmallSetVector<const Node*, 2> lefts, rights;
};

}  // namespace argand::codegen
