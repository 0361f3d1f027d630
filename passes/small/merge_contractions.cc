// Where tiny matrices are applied to one large tensor in turn, as gates are to a quantum state,
// multiplies a few of them together first. The tensor then makes fewer trips through memory, and
// its gradient keeps fewer copies.
//
//   B @ view(A @ view(x))   =>   view(view(x) @ kron(A, B))
#include "ir/checkpoints.h"
#include "ir/gradient_flow.h"
#include "ir/required_checks.h"
#include "passes/passes.h"
#include "passes/small/digits.h"

namespace argand::passes {

#define GEN_PASS_DEF_MERGECONTRACTIONS
#include "passes/passes.h.inc"

namespace {

// The longest side of a matrix, merged or not.
constexpr int64_t kLongestSide = 8;
// A long product could overflow along a direction in which the tensor is 0.
constexpr size_t kMostFactors = 12;
// How much larger than all the matrices of a batch the tensor must be.
constexpr int64_t kLeastRatio = 8;

bool Permutes(mlir::Operation* op) {
  return isa_and_present<ir::ReshapeOp, ir::TransposeOp>(op) && ir::CheckpointsOf(op).empty();
}

// The one matrix that `operand` repeats for its whole batch, or null.
mlir::Value SharedMatrix(mlir::Value operand) {
  const auto source = [](mlir::Value x) {
    return ir::BeforeReshapesUntil(x, ir::IsDifferentiatedBy);
  };
  auto broadcast = source(operand).getDefiningOp<ir::BroadcastOp>();
  if (!broadcast || ir::IsDifferentiatedBy(broadcast)) return nullptr;
  const Dims matrix = ir::ShapeOf(operand).take_back(2), shape = ir::ShapeOf(broadcast.getX());
  const bool is_matrix =
      shape.take_back(2) == matrix && ElementCount(shape) == ElementCount(matrix);
  return is_matrix && ir::ShapeOf(broadcast).take_back(2) == matrix ? broadcast.getX() : nullptr;
}

// A product whose other operand is tiny.
bool AppliesTinyMatrix(mlir::OpOperand& tensor) {
  auto op = dyn_cast<ir::MatmulOp>(tensor.getOwner());
  if (!op || !IsAsPrecise(ir::DTypeOf(op), DType::kF32) || ir::IsEmpty(op) ||
      ir::IsEmpty(tensor.get()) || !ir::CheckpointsOf(op).empty()) {
    return false;
  }
  const mlir::Value matrix = op->getOperand(1 - tensor.getOperandNumber());
  const mlir::Value shared = SharedMatrix(matrix);
  return std::ranges::max(ir::ShapeOf(matrix).take_back(2)) <= kLongestSide &&
         kLeastRatio * ir::SizeOf(shared ? shared : matrix) <= ir::SizeOf(tensor.get());
}

// Products that follow each other, with nothing but views in between.
class Run {
 public:
  explicit Run(mlir::OpOperand& first) : source_(first.get()) {
    llvm::SmallVector<mlir::Operation*> views;
    while (Permutes(source_.getDefiningOp()) && !ir::IsDifferentiatedBy(source_)) {
      source_ = views.emplace_back(source_.getDefiningOp())->getOperand(0);
    }
    std::optional<Word> word = given_ = digits_.Add(ir::SizeOf(source_));
    for (mlir::Operation* view : llvm::reverse(views)) {
      if (word) word = digits_.Through(view, *word);
    }
    for (mlir::OpOperand* use = &first; word && Extend(*use, *word);) {
      word = made_;
      mlir::Operation* op = use->getOwner();
      while (word && op->hasOneUse() && Permutes(*op->user_begin())) {
        op = *op->user_begin();
        word = digits_.Through(op, *word);
      }
      if (!op->hasOneUse()) break;
      use = &*op->use_begin();
    }
  }

  // Leaves the other products of the run without a use.
  void Merge() {
    if (factors_.size() < 2) return;
    mlir::Operation* last = factors_.back().product;
    ir::Builder builder(last);
    Val matrix = builder(factors_.front().matrix);
    Word word = factors_.front().word;
    for (const Factor& factor : llvm::drop_begin(factors_)) matrix = Times(matrix, word, factor);

    const auto [batch, summed, fresh] = RolesOf(word, made_);
    const Word rest = Without(digits_.Spelled(given_), Joined({batch, summed}));
    const auto product = [&](Val a, const Word& of_a, const Word& rows, Val b, const Word& of_b,
                             const Word& columns) {
      const Val y = Matmul(digits_.Arrange(a, of_a, {batch, rows, summed}),
                           digits_.Arrange(b, of_b, {batch, summed, columns}));
      return digits_.Arrange(y, Joined({batch, rows, columns}), made_);
    };
    // A left operand is read element by element, so it may have any strides. But the other's
    // columns must then fill a vector.
    const Val x = builder(source_);
    const Val y = digits_.SizeOf(fresh) == kLongestSide
                      ? product(x, given_, rest, matrix, word, fresh)
                      : product(matrix, word, fresh, x, given_, rest);
    last->getResult(0).replaceAllUsesWith(Reshape(y, ir::ShapeOf(last->getResult(0))).value());
  }

  auto products() const { return llvm::map_range(factors_, std::mem_fn(&Factor::product)); }

 private:
  struct Factor {
    mlir::Operation* product;
    mlir::Value matrix;
    Word word;
    // The digits of the product of all the matrices so far.
    Word merged;
  };

  // Of a matrix's digits: those that the tensor keeps, loses and gains.
  struct Roles {
    Word batch, summed, fresh;
  };

  Roles RolesOf(const Word& matrix, const Word& made) const {
    const Word own = digits_.Spelled(matrix), before = digits_.Spelled(given_);
    const Word after = digits_.Spelled(made), shared = Among(before, own);
    return {Among(shared, after), Without(shared, after), Without(Among(after, own), before)};
  }

  // Adds the product that takes `use`, whose digits are `word`, if that makes less work.
  bool Extend(mlir::OpOperand& use, const Word& word) {
    if (factors_.size() == kMostFactors || !AppliesTinyMatrix(use)) return false;
    const auto axes = digits_.Cut(word, ir::ShapeOf(use.get()));
    if (!axes) return false;
    const bool is_left = use.getOperandNumber() == 0;
    mlir::Operation* op = use.getOwner();
    const mlir::Value operand = op->getOperand(is_left ? 1 : 0), shared = SharedMatrix(operand);
    const Word batch = Joined(llvm::ArrayRef(*axes).drop_back(2));
    const Word &rows = (*axes)[axes->size() - 2], &columns = axes->back();
    const Word fresh = digits_.Add(ir::ShapeOf(operand).take_back(2)[is_left ? 1 : 0]);
    const Word made = is_left ? Joined({batch, rows, fresh}) : Joined({batch, fresh, columns});
    const Word own =
        Joined({shared ? Word() : batch, is_left ? columns : fresh, is_left ? fresh : rows});

    const Word earlier = factors_.empty() ? Word() : digits_.Spelled(factors_.back().merged);
    const Word all = Joined({earlier, Without(digits_.Spelled(own), earlier)});
    const Word merged = Among(all, digits_.Spelled(Joined({given_, made})));
    const Roles roles = RolesOf(merged, made);
    const int64_t depth = digits_.SizeOf(roles.summed);
    if (std::max(depth, digits_.SizeOf(roles.fresh)) > kLongestSide ||
        kLeastRatio * digits_.SizeOf(merged) > ir::SizeOf(source_)) {
      return false;
    }
    factors_.push_back({op, shared ? shared : operand, own, merged});
    made_ = made;
    return true;
  }

  // `word` is that of `matrix`, and becomes that of the result.
  Val Times(Val matrix, Word& word, const Factor& factor) const {
    const Word first = digits_.Spelled(word), second = digits_.Spelled(factor.word);
    const Word both = Among(first, second), kept = Among(both, digits_.Spelled(factor.merged));
    const Word summed = Without(both, kept);
    const Word rows = Without(first, both), columns = Without(second, both);
    const Val terms =
        digits_.Arrange(matrix, first, {kept, summed, rows, {}}) *
        digits_.Arrange(matrix.builder()(factor.matrix), second, {kept, summed, {}, columns});
    word = Joined({kept, rows, columns});
    return summed.empty() ? terms : Sum(terms, 1);
  }

  Digits digits_;
  mlir::Value source_;
  // The digits of the source, and of the last product.
  Word given_, made_;
  llvm::SmallVector<Factor> factors_;
};

struct MergeContractions : impl::MergeContractionsBase<MergeContractions> {
  void runOnOperation() override {
    if (getOperation().isExternal()) return;
    for (mlir::Block* block : ir::BlocksOf(getOperation())) {
      if (ir::IsResident(block->getParentOp())) continue;
      ir::EraseDeadOps(*block, ir::IsRequired);
      llvm::DenseSet<mlir::Operation*> seen;
      for (ir::MatmulOp op : llvm::to_vector(block->getOps<ir::MatmulOp>())) {
        for (mlir::OpOperand& operand : op->getOpOperands()) {
          if (seen.contains(op) || !AppliesTinyMatrix(operand)) continue;
          Run run(operand);
          seen.insert_range(run.products());
          run.Merge();
        }
      }
      ir::EraseDeadOps(*block, ir::IsRequired);
    }
  }
};

}  // namespace
}  // namespace argand::passes
