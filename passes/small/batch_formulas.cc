// Computes like formulas of tiny tensors side by side, as one formula with an axis more.
//
//   cos(a[0] / 2), ..., cos(a[95] / 2)   =>   the rows of cos(a / 2)
#include "ir/checkpoints.h"
#include "ir/gradient_flow.h"
#include "ir/indexing/matrix_view.h"
#include "ir/required_checks.h"
#include "passes/loops/all_trips.h"
#include "passes/passes.h"
#include "passes/rolling/stacking.h"
#include "passes/take.h"

namespace argand::passes {

#define GEN_PASS_DEF_BATCHFORMULAS
#include "passes/passes.h.inc"

namespace {

constexpr int64_t kMostElements = 64;
// Of a formula's ops, with each use counted. A shorter one is cheap where it is used.
constexpr int64_t kLeastOps = 4, kMostOps = 1024;

using Range = llvm::ArrayRef<mlir::Value>;

// A tree of ops on tiny tensors. Its leaves are slices, and whatever is not such an op.
struct Formula {
  // Equal for formulas that differ only in their leaves.
  uint64_t hash = 0;
  int64_t ops = 0;
  // Of the last statement that a leaf needs.
  int64_t ready = -1;
  // Whether it gathers numbers into one tensor, which keeps its ops from fusing with its readers.
  bool has_concat = false;
};

class Batcher {
 public:
  explicit Batcher(mlir::Block& block) : block_(block), statements_(block) {
    for (mlir::Operation& op : block.without_terminator()) {
      order_.try_emplace(&op, order_.size());
      if (const std::optional<Formula> formula = Describe(&op))
        formulas_[op.getResult(0)] = *formula;
    }
  }

  void Run() {
    for (const ir::Values& group : Groups()) {
      if (std::ssize(group) < kLeastTrips) continue;
      first_ = group.front().getDefiningOp();
      ir::Builder builder(first_);
      stacked_.clear();
      early_.clear();
      const Val rows = Build(builder, group);
      if (rows.rank() == std::ssize(ir::ShapeOf(group.front()))) continue;
      for (auto [row, value] : llvm::enumerate(group)) {
        mlir::Value(value).replaceAllUsesWith(
            Reshape(Narrow(rows, 0, row, 1), ir::ShapeOf(value)).value());
      }
    }
  }

 private:
  Formula FormulaOf(mlir::Value value) const {
    if (const auto known = formulas_.find(value); known != formulas_.end()) return known->second;
    return {.hash = hash_value(value.getType()),
            .ready = statements_.PositionOf(statements_.BaseOf(value).getDefiningOp())};
  }

  std::optional<Formula> Describe(mlir::Operation* op) const {
    const auto is_tiny = [](mlir::Value x) {
      return ir::SizeOf(x) <= kMostElements && !ir::IsEmpty(x);
    };
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 || isa<ir::SliceOp>(op) ||
        !llvm::all_of(ir::Joined(op->getOperands(), op->getResults()), is_tiny) ||
        !ir::CheckpointsOf(op).empty() || isa<ir::CheckIndexOp>(op) || op->hasTrait<ir::Solver>() ||
        !CanStack(op, [](mlir::Value) { return true; }) ||
        ir::IsDifferentiatedBy(op->getResult(0))) {
      return std::nullopt;
    }
    const int64_t position = statements_.PositionOf(op);
    if (ir::IsStridedView(op) && position < 0 && !formulas_.contains(op->getOperand(0))) {
      return std::nullopt;
    }
    Formula formula{.hash = position >= 0
                                ? statements_.signatures()[position]
                                : uint64_t{llvm::hash_combine(op->getName(), op->hashProperties(),
                                                              op->getResult(0).getType())},
                    .ops = position >= 0 ? 1 : 0,
                    .has_concat = isa<ir::ConcatOp>(op)};
    for (const mlir::Value x : op->getOperands()) {
      const Formula part = FormulaOf(x);
      formula.hash = llvm::hash_combine(formula.hash, part.hash);
      formula.ops += part.ops;
      formula.ready = std::max(formula.ready, part.ready);
      formula.has_concat |= part.has_concat;
    }
    return formula.ops <= kMostOps ? std::optional(formula) : std::nullopt;
  }

  // Like formulas that are no part of a longer one, and can all be computed where the first is.
  std::vector<ir::Values> Groups() const {
    struct Open {
      size_t group;
      int64_t position;
    };
    std::vector<ir::Values> groups;
    std::map<uint64_t, Open> open;
    int64_t position = -1;
    for (mlir::Operation& op : block_.without_terminator()) {
      position = std::max(position, statements_.PositionOf(&op));
      const auto known =
          op.getNumResults() == 1 ? formulas_.find(op.getResult(0)) : formulas_.end();
      if (known == formulas_.end()) continue;
      const Formula& formula = known->second;
      const auto is_part = [&](mlir::Operation* user) {
        return user->getNumResults() == 1 && formulas_.contains(user->getResult(0));
      };
      if (formula.ops < kLeastOps || !formula.has_concat || llvm::all_of(op.getUsers(), is_part))
        continue;
      const auto [same, is_new] = open.try_emplace(formula.hash);
      if (is_new || formula.ready >= same->second.position) {
        same->second = {groups.size(), position};
        groups.emplace_back();
      }
      groups[same->second.group].push_back(op.getResult(0));
    }
    return groups;
  }

  // `value`, or a copy of it that comes before the group.
  Val Early(ir::Builder& builder, mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || order_.lookup_or(op, -1) < order_.at(first_)) return builder(value);
    if (!early_.contains(value)) {
      for (const mlir::Value x : op->getOperands()) early_.map(x, Early(builder, x).value());
      builder.clone(*op, early_);
    }
    return builder(early_.lookup(value));
  }

  // One of the values if they are all equal, and else their stack.
  Val Build(ir::Builder& builder, Range values) {
    const mlir::Value first = values.front();
    if (llvm::all_of(values, [&](mlir::Value x) { return statements_.AreEqual(x, first); })) {
      return Early(builder, first);
    }
    std::vector<const void*> key;
    for (const mlir::Value x : values) key.push_back(x.getAsOpaquePointer());
    if (const auto known = stacked_.find(key); known != stacked_.end()) return known->second;
    const auto is_alike = [&](mlir::Value x) {
      return formulas_.contains(x) && AreAlike(x.getDefiningOp(), first.getDefiningOp()) &&
             x.getDefiningOp()->getOperandTypes() == first.getDefiningOp()->getOperandTypes();
    };
    return stacked_[key] = llvm::all_of(values, is_alike) ? BuildOp(builder, values)
                                                          : StackLeaves(builder, values);
  }

  Val BuildOp(ir::Builder& builder, Range values) {
    mlir::Operation* op = values.front().getDefiningOp();
    ir::Vals operands;
    bool is_stacked = false;
    for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
      operands.push_back(Build(builder, llvm::map_to_vector(values, [&](mlir::Value x) {
                                 return x.getDefiningOp()->getOperand(number);
                               })));
      is_stacked |= operands.back().rank() > std::ssize(ir::ShapeOf(operand));
    }
    builder.setLoc(op->getLoc());
    return is_stacked ? ForAllTrips(op, operands)[0] : builder.Remake(op, operands);
  }

  Val StackLeaves(ir::Builder& builder, Range values) {
    const auto is_whole = [&](mlir::Value x) {
      return statements_.ViewOf(x) == nullptr || !ir::IsStridedView(x.getDefiningOp());
    };
    mlir::Value source;
    Shape positions;
    for (const mlir::Value value : values) {
      for (int64_t i = 0; i < ir::SizeOf(value); ++i) {
        ir::IndexSpace space({});
        const ir::ViewedElement element =
            FollowViews(space, value, {space.Delinearize(i, ir::ShapeOf(value))}, is_whole);
        if (source && element.source != source) return StackApart(builder, values);
        source = element.source;
        positions.push_back(element.flat.offset());
      }
    }
    const Val flat = Reshape(Early(builder, source), ir::SizeOf(source));
    return Reshape(Take(flat, 0, positions),
                   ir::Spliced(ir::ShapeOf(values.front()), 0, 0, std::ssize(values)));
  }

  Val StackApart(ir::Builder& builder, Range values) {
    if (AreRowsOfOne(statements_, values) && statements_.IsLiteral(values.front())) {
      return Stack(builder, statements_, values);
    }
    const auto row = [&](mlir::Value x) { return Regroup(Early(builder, x), 0, 0, 1); };
    return ir::Concat(llvm::map_to_vector(values, row), 0);
  }

  mlir::Block& block_;
  const Statements statements_;
  // Of the ops that the block had at first.
  llvm::DenseMap<mlir::Operation*, int64_t> order_;
  llvm::DenseMap<mlir::Value, Formula> formulas_;

  // For the group that is being built.
  mlir::Operation* first_ = nullptr;
  std::map<std::vector<const void*>, Val> stacked_;
  mlir::IRMapping early_;
};

struct BatchFormulas : impl::BatchFormulasBase<BatchFormulas> {
  void runOnOperation() override {
    if (getOperation().isExternal()) return;
    for (mlir::Block* block : ir::BlocksOf(getOperation())) {
      if (ir::IsResident(block->getParentOp())) continue;
      Batcher(*block).Run();
      ir::EraseDeadOps(*block, ir::IsRequired);
    }
  }
};

}  // namespace
}  // namespace argand::passes
