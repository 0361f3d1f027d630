#include "codegen/sections/scope.h"

#include "codegen/sections/scalars.h"
#include "codegen/values/control_flow.h"
#include "codegen/values/lanes.h"

namespace argand::codegen {
namespace {

Vals SpreadAlike(Vals vals) {
  int64_t lanes = 1;
  for (Val val : vals) lanes = std::max(lanes, LanesOf(val));
  for (Val& val : vals) val = Spread(val, lanes);
  return vals;
}

}  // namespace

Binding Tail(const Section& section, int axis, int64_t lanes) {
  const int64_t extent = section.ExtentOf(axis);
  return {axis, section.Index(extent - extent % lanes), lanes,
          section.LaneIndices(lanes) < extent % lanes};
}

void ForVectorsAlong(const Section& section, int axis, Val begin, Val end, int64_t lanes,
                     llvm::function_ref<void(const Binding&)> body) {
  const int64_t whole = section.ExtentOf(axis) / lanes * lanes;
  if (whole > 0) For(begin, AtMost(end, whole), lanes, [&](Val at) { body({axis, at, lanes}); });
  if (whole < section.ExtentOf(axis)) If(end > whole, [&] { body(Tail(section, axis, lanes)); });
}

Scope::Scope(const Section& section)
    : section_(section), block_(section.builder().getInsertionBlock()) {
  const std::optional<Body::Band>& band = section.body.band;
  if (band && section.ExtentOf(band->axis) == 1) bound_ = ir::AxisSet{1} << band->axis;
}

Scope::Scope(const Section& section, llvm::ArrayRef<Binding> bindings, std::optional<Val> is_active)
    : Scope(*new Scope(section), bindings) {
  root_.reset(outer_);
  is_active_ = root_->is_active_ = is_active;
}

Scope::Scope(Scope& outer, llvm::ArrayRef<Binding> bindings) : Scope(outer.section_) {
  is_active_ = outer.is_active_;
  outer_ = &outer;
  bindings_.assign(bindings.begin(), bindings.end());
  bound_ = outer.bound_;
  ahead_ = outer.ahead_;
  for (const Binding& binding : bindings) bound_ |= ir::AxisSet{1} << binding.axis;
}

const Binding* Scope::vector_binding() const {
  for (const Binding& binding : bindings_) {
    if (binding.lanes > 1) return &binding;
  }
  return outer_ != nullptr ? outer_->vector_binding() : nullptr;
}

const Binding& Scope::BindingOf(int axis) const {
  const auto* binding = std::ranges::find(bindings_, axis, &Binding::axis);
  return binding != bindings_.end() ? *binding : outer_->BindingOf(axis);
}

void Scope::Define(const Node* sum, Val value) {
  holds_sums_ = true;
  values_.try_emplace(sum, value);
}

Scope& Scope::HomeOf(const Node& node) {
  const bool stays =
      outer_ == nullptr || (node.axes & ~outer_->bound_) != 0 || (holds_sums_ && node.phase > 0);
  return stays ? *this : outer_->HomeOf(node);
}

Val Scope::Evaluate(const Node* node) {
  Scope& home = HomeOf(*node);
  if (const auto known = home.values_.find(node); known != home.values_.end()) return known->second;
  if (is_branch_) return EvaluateInBranch(node);
  mlir::OpBuilder& builder = section_.builder();
  const mlir::OpBuilder::InsertionGuard guard(builder);
  if (mlir::Block* here = builder.getInsertionBlock(); here != home.block_) {
    builder.setInsertionPoint(home.block_->findAncestorOpInBlock(*here->getParentOp()));
  }
  const Val value = home.Compute(*node);
  home.values_.try_emplace(node, value);
  return value;
}

// Nothing is hoisted out of a branch, since the other parts would pay for it.
Val Scope::EvaluateInBranch(const Node* node) {
  for (const Scope* scope = this; scope->is_branch_; scope = scope->outer_) {
    if (const auto known = scope->values_.find(node); known != scope->values_.end()) {
      return known->second;
    }
  }
  const Val value = Compute(*node);
  Remember(node, value);
  return value;
}

Val Scope::Branch(const Node& choice) {
  const Binding* vector = vector_binding();
  const bool has_lanes = vector != nullptr && (choice.axes >> vector->axis & 1) != 0;
  const auto take = [&](const Node* part) {
    Scope branch(*this, {});
    branch.is_branch_ = true;
    return Vals{Spread(branch.Evaluate(part), has_lanes ? vector->lanes : 1)};
  };
  return Choose(
      Evaluate(choice.operands[0]), [&] { return take(choice.operands[1]); },
      [&] { return take(choice.operands[2]); })[0];
}

Val Scope::Compute(const Node& node) {
  // Selects would compute every part at every point, such as all the steps of a stacked sequence.
  constexpr int64_t kMostSelected = 3;
  if (node.kind == Kind::kLoad) return Read(node);
  if (node.kind == Kind::kChoose && node.number > kMostSelected && section_.target.has_simd &&
      LanesOf(Evaluate(node.operands[0])) == 1) {
    return Branch(node);
  }
  mlir::ImplicitLocOpBuilder& builder = section_.builder();
  const Vals operands = SpreadAlike(llvm::map_to_vector<4>(
      node.operands, [&](const Node* operand) { return Evaluate(operand); }));
  switch (node.kind) {
    case Kind::kConstant:
      return EmitConstant(builder, ir::SplatElement(cast<ir::ConstantOp>(node.op).getValue()),
                          node.number);
    case Kind::kIndex:
      return Resize(LaneIndex(node.index), builder.getI64Type());
    case Kind::kInside: {
      // With one answer for all lanes, they are loaded together and with no mask.
      const Binding* vector = vector_binding();
      const bool is_uniform = vector != nullptr && vector->is_aligned && !vector->run &&
                              section_.body.LanesAgree(node, vector->axis, vector->lanes);
      const Val index = is_uniform ? FirstIndex(node.index) : LaneIndex(node.index);
      const Val inside = LessUnsigned(index, node.number);
      if (operands.empty()) return inside;
      const Vals both = SpreadAlike({operands[0], inside});
      return both[0] & both[1];
    }
    case Kind::kPart:
      return Shuffle(operands[0], operands[0], LanesOf(operands[0]) / 2,
                     [&](int64_t lane) { return 2 * lane + node.number; });
    case Kind::kChoose:
      return Select(operands[0], operands[1], operands[2]);
    case Kind::kApply:
      builder.setLoc(node.op->getLoc());
      if (auto check = dyn_cast<ir::CheckIndexOp>(node.op)) ReportFault(check, operands[0]);
      return EmitPointwise(node.op, operands);
    case Kind::kLoad:
    case Kind::kReduce:
    case Kind::kScatter:
    case Kind::kMerge:
    case Kind::kScan:
    case Kind::kProduct:
    case Kind::kFft:
    case Kind::kAttention:
      llvm_unreachable("a sum is used before the schedule has defined it");
  }
}

void Scope::ReportFault(ir::CheckIndexOp op, Val x) {
  Val bad = IsOutOfRange(op, x);
  if (LanesOf(bad) > 1 && vector_binding()->mask) bad = bad & *vector_binding()->mask;
  If(is_active_ ? Any(bad) & *is_active_ : Any(bad), [&] {
    const Val wide = Convert(x, ir::DTypeOf(op.getX()), DType::kI64);
    Val culprit = Lane(wide, LanesOf(x) - 1);
    for (int64_t lane = LanesOf(x) - 2; lane >= 0; --lane) {
      culprit = Select(Lane(bad, lane), Lane(wide, lane), culprit);
    }
    const Val flag = *section_.fault;
    const mlir::Value clear = culprit.IntegerConstant(0).value();
    const mlir::Value site = culprit.IntegerConstant(section_.fault_sites.at(op) + 1).value();
    const Val claim = flag.Emit<llvm_ir::AtomicCmpXchgOp>(flag.value(), clear, site,
                                                          llvm_ir::AtomicOrdering::monotonic,
                                                          llvm_ir::AtomicOrdering::monotonic);
    If(claim.Emit<llvm_ir::ExtractValueOp>(claim.value(), llvm::ArrayRef<int64_t>{1}),
       [&] { StoreTo(Advance(flag, culprit.type(), 1), culprit, sizeof(int64_t)); });
  });
}

Val Scope::FirstIndex(const ir::Index& index) {
  Val sum = section_.Index(index.offset());
  for (auto [variable, coefficient] : index.terms()) {
    sum = sum + Variable(variable, /*each_lane=*/false) * coefficient;
  }
  return sum;
}

Val Scope::LaneIndex(const ir::Index& index) {
  const Binding* vector = vector_binding();
  ir::Index varying;
  for (auto [variable, coefficient] : index.terms()) {
    const ir::Index term = ir::Index::Of(variable, coefficient);
    if (vector != nullptr && (section_.body.space.AxesOf(term) >> vector->axis & 1) != 0) {
      varying = varying + term;
    }
  }
  Val sum = FirstIndex(index - varying);
  if (varying.terms().empty()) return sum;
  sum = Spread(Resize(sum, section_.lane_index_type), vector->lanes);
  for (auto [variable, coefficient] : varying.terms()) {
    sum = sum + Variable(variable, /*each_lane=*/true) * coefficient;
  }
  return sum;
}

// LLVM merges and hoists the copies of this arithmetic.
Val Scope::Variable(int variable, bool each_lane) {
  const ir::IndexSpace& space = section_.body.space;
  const std::optional<Body::Band>& band = section_.body.band;
  if (band && variable == band->variable) return *section_.band;
  if (section_.body.lookups.contains(variable)) {
    const Node* lookup = section_.body.lookups.at(variable);
    // The index has been checked. Clamping it too keeps even a hand-written kernel in bounds.
    const Val index = Convert(Evaluate(lookup), lookup->dtype, DType::kI64);
    const Val inside = AtMost(AtLeast(index, 0), space.RangeOf(ir::Index::Of(variable)).high);
    if (!each_lane) return Resize(inside, section_.task.type());
    return Spread(Resize(inside, section_.lane_index_type), vector_binding()->lanes);
  }
  const ir::IndexSpace::Quotient* quotient = space.QuotientOf(variable);
  if (quotient == nullptr) {
    const bool is_cut = band && variable == band->axis;
    if (is_cut && section_.ExtentOf(variable) == 1) return *section_.band;
    const Binding& binding = BindingOf(variable);
    const Val first =
        is_cut ? binding.first + *section_.band * section_.ExtentOf(variable) : binding.first;
    if (!each_lane) return first;
    return Spread(Resize(first, section_.lane_index_type), binding.lanes) +
           section_.LaneIndices(binding.lanes);
  }
  // In a run, a quotient stays the same, or moves by known steps.
  const int axis = quotient->dividend.terms().front().variable;
  if (!each_lane && space.IsAxis(axis) && quotient->dividend == ir::Index::Of(axis) &&
      section_.ExtentOf(axis) > 1 && BindingOf(axis).run) {
    const auto [number, length, step] = *BindingOf(axis).run;
    const int64_t divisor = quotient->divisor;
    if (divisor % length == 0) return DivideUnsigned(number, divisor / length);
    if (step && length % divisor == 0) return number * (length / divisor) + *step / divisor;
  }
  // Unsigned division is the cheap kind, and rounds down as it should.
  const int64_t least = std::min<int64_t>(space.RangeOf(ir::Index::Of(variable)).low, 0);
  const ir::Index positive = quotient->dividend - least * quotient->divisor;
  return DivideUnsigned(each_lane ? LaneIndex(positive) : FirstIndex(positive), quotient->divisor) +
         least;
}

}  // namespace argand::codegen
