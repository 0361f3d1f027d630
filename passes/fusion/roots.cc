#include "passes/fusion/roots.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ir/builder.h"
#include "ir/checkpoints.h"
#include "ir/collectives.h"
#include "ir/indexing/matrix_view.h"
#include "ir/indexing/position.h"
#include "ir/signature.h"
#include "passes/fusion/attention.h"
#include "passes/fusion/repeats.h"
#include "passes/fusion/rounds.h"
#include "passes/fusion/transforms.h"
#include "passes/matmul_choice.h"
#include "passes/wide_concats.h"

namespace argand::passes {
namespace {

// A reshape to the same shape: a value of its own, for a kernel to write somewhere else.
mlir::Value CopyFor(mlir::OpOperand& use) {
  mlir::OpBuilder builder(use.getOwner());
  use.set(ir::ReshapeOp::create(builder, use.get().getLoc(), use.get().getType(), use.get()));
  return use.get();
}

bool IsReadableInPlace(const std::optional<ir::MatrixView>& view, const Machine& machine) {
  if (!view || !machine.is_gpu) return view.has_value();
  // gemv cannot conjugate its vector.
  if (view->conjugated && (view->rows == 1 || view->columns == 1)) return false;
  // cuBLAS conjugates only while it transposes, and it sees a row-major matrix transposed.
  return view->batch_stride.value_or(-1) >= 0 &&
         (view->LeadingDimension() || (!view->conjugated && view->Transposed().LeadingDimension()));
}

// What one element of a value costs to compute from the sources.
struct Cost {
  double instructions = 0;
  llvm::SmallSetVector<mlir::Value, 4> sources;

  double BytesPerElement(mlir::Value value) const {
    double bytes = 0;
    for (mlir::Value source : sources) {
      const double share = static_cast<double>(ir::SizeOf(source)) / ir::SizeOf(value);
      bytes += std::min(share, 1.0) * ByteSize(ir::DTypeOf(source));
    }
    return bytes;
  }
};

// How a value's elements are asked for, seen through the views of it.
struct Demand {
  int readers = 0;
  bool broadcast = false;
};

Demand DemandFor(mlir::Value value, const Roots& roots) {
  Demand demand;
  for (mlir::Operation* user :
       llvm::SmallPtrSet<mlir::Operation*, 4>(llvm::from_range, value.getUsers())) {
    const mlir::Value result = user->getResult(0);
    auto scatter = dyn_cast<ir::ScatterOp>(user);
    const bool reads_once = isa<ir::ConcatOp>(user) || (scatter && scatter.isSorted());
    demand.broadcast |= !reads_once && ir::SizeOf(result) > ir::SizeOf(value);
    demand.broadcast |= isa<ir::MatmulOp, ir::AttentionOp>(user);  // Each tile asks again.
    const bool looks_through = ir::IsStridedView(user) && !roots.IsSource(result);
    const Demand further = looks_through ? DemandFor(result, roots) : Demand{.readers = 1};
    demand.readers += further.readers;
    demand.broadcast |= further.broadcast;
  }
  return demand;
}

// A CPU's vectors read interleaved parts well only at the interleaving's own points.
bool Interleaves(mlir::Operation* op) {
  constexpr int64_t kShortAxis = 4, kLeastSize = 1024;
  auto concat = dyn_cast<ir::ConcatOp>(op);
  const auto is_padding = [](mlir::Value part) { return ir::SplatValue(part).has_value(); };
  return concat && concat.getAxis() + 1 == concat.getType().getRank() &&
         ir::ShapeOf(concat).back() <= kShortAxis && ir::SizeOf(concat) >= kLeastSize &&
         llvm::none_of(concat.getParts(), is_padding);
}

bool IsCheaperStored(mlir::Value value, const Cost& cost, Demand demand, const Machine& machine,
                     const Lifetimes* lifetimes) {
  // These bound the depth of an expression, and the code that copying it can make.
  constexpr double kMostInstructions = 400;
  constexpr size_t kMostSources = 32;
  // Computing again may cost a little more than loading, because it also saves the store.
  constexpr double kSlack = 1.25;
  constexpr double kMostPerBroadcast = 4;

  if (cost.instructions > kMostInstructions || cost.sources.size() > kMostSources) return true;
  if (demand.broadcast && cost.instructions > kMostPerBroadcast) return true;
  // Storing this would spare little, and tie its readers together, as a mask of labels would a
  // loss's kernels.
  if (cost.instructions <= 1 && llvm::all_of(cost.sources, llvm::IsaPred<mlir::BlockArgument>)) {
    return false;
  }
  if (lifetimes && cost.instructions * (demand.readers - 1) <= kMostRepeated &&
      cost.BytesPerElement(value) <= 2 * kSlack * TrafficPerElement(value) &&
      lifetimes->IsRedundant(value, cost.sources.getArrayRef())) {
    return false;
  }
  const double bytes = cost.BytesPerElement(value) + cost.instructions / machine.ops_per_byte;
  return demand.readers > 1 && bytes > kSlack * ByteSize(ir::DTypeOf(value));
}

// Whether to keep the value for its readers, in the place of what it is computed from. If those are
// as large, that still spares computing an activation's exp or erf again for its derivative.
bool IsBetterKept(mlir::Value value, const Cost& cost, const Roots& roots, const Machine& machine,
                  const Lifetimes& lifetimes) {
  const int64_t waiting =
      lifetimes.BytesWaitingFor(value, [&](mlir::Value x) { return roots.IsSource(x); });
  const int64_t bytes = std::max(ir::BytesOf(value), machine.launch_bytes);
  return waiting >= (cost.instructions > kExpensive ? bytes : 2 * bytes);
}

}  // namespace

double InstructionsOf(mlir::Operation* op) {
  if (isa<ir::ConcatOp, ir::GatherOp>(op)) return op->getNumOperands();
  if (!op->hasTrait<ir::Pointwise>()) return 0;
  const bool complex = IsComplex(ir::DTypeOf(op->getOperands().back()));
  if (isa<ir::RealOp, ir::ImagOp, ir::ConjOp, ir::ComplexOp>(op)) return 0;
  const bool expensive =
      op->hasTrait<ir::Expensive>() || (complex && isa<ir::AbsOp, ir::SignOp>(op));
  return (expensive ? kExpensive : 1) * (complex ? 3 : 1);
}

// A mask's bytes fill no vector and no sector, so they cost more than their number.
int64_t TrafficPerElement(mlir::Value value) {
  return std::max<int64_t>(ByteSize(ir::DTypeOf(value)), 2);
}

Roots::Roots(mlir::func::FuncOp entry, const Machine& machine, Leeway leeway)
    : values_(DivideIntoRounds(entry)) {
  IsolateCollectives(entry);
  IsolateResults(entry);
  for (ir::AttentionOp op : entry.getOps<ir::AttentionOp>()) attended_.insert(IsolateAttention(op));
  values_.insert_range(attended_);
  for (mlir::Operation& op : entry.front()) {
    if (isa<ir::ReduceOp, ir::MatmulOp, ir::ScanOp, ir::ScatterOp, ir::MergeOp, ir::CheckIndexOp>(
            op))
      values_.insert(op.getResult(0));
    if (auto window = dyn_cast<ir::WindowOp>(op)) StoreIfFlattened(window.getX());
    if (auto convolution = dyn_cast<ir::ConvolutionOp>(op)) IsolateConvolution(convolution);
    auto matmul = dyn_cast<ir::MatmulOp>(op);
    // A GPU's own product computes its operands as it stages them.
    if (!matmul || (machine.is_gpu && !IsLibraryCall(matmul, machine))) continue;
    for (mlir::OpOperand& operand : op.getOpOperands()) IsolateMatmulOperand(operand, machine);
  }
  IsolateActivations(entry, machine, leeway, values_);
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(entry.front()))) {
    if (!mlir::isOpTriviallyDead(&op)) continue;
    values_.erase(op.getResult(0));
    op.erase();
  }
  for (ir::FftOp fft : entry.getOps<ir::FftOp>()) IsolateTransform(fft, machine);
  ChooseOptionalRoots(entry, machine);
  for (mlir::Operation& op : entry.front().without_terminator()) {
    if (values_.contains(op.getResult(0))) ops_.push_back(&op);
  }
}

void Roots::Add(llvm::ArrayRef<mlir::Value> values) {
  for (mlir::Value value : values) {
    if (values_.insert(value).second) ops_.push_back(value.getDefiningOp());
  }
  llvm::sort(ops_, [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
}

void Roots::Remove(const llvm::DenseSet<mlir::Value>& values) {
  for (mlir::Value value : values) {
    values_.erase(value);
    optional_.erase(value);
  }
  llvm::erase_if(ops_, [&](mlir::Operation* op) { return values.contains(op->getResult(0)); });
}

bool Roots::IsSource(mlir::Value value) const {
  if (isa<mlir::BlockArgument>(value) || values_.contains(value)) return true;
  auto constant = value.getDefiningOp<ir::ConstantOp>();
  return constant && !constant.getValue().isSplat();
}

// Each overwrites a copy of its operand, which joins the kernel that computes that.
void Roots::IsolateCollectives(mlir::func::FuncOp entry) {
  const auto ops = llvm::make_pointer_range(entry.front());
  for (mlir::Operation* op : llvm::filter_to_vector(ops, ir::IsCollective)) {
    mlir::Operation* maker = op->getOperand(0).getDefiningOp();
    mlir::Operation* copy = CopyFor(op->getOpOperand(0)).getDefiningOp();
    const bool is_computed = maker != nullptr && !ir::IsCollective(maker);
    if (is_computed) copy->moveAfter(maker);
    ir::SetRound(copy, ir::RoundOf(is_computed ? maker : op));
    values_.insert(copy->getResult(0));
    values_.insert(op->getResult(0));
  }
}

void Roots::IsolateResults(mlir::func::FuncOp entry) {
  mlir::OpBuilder builder(ir::ReturnOf(entry));
  for (mlir::OpOperand& result : ir::ReturnOf(entry)->getOpOperands()) {
    const mlir::Value value = result.get();
    const ir::Port port = ir::ResultPort(entry, result.getOperandNumber());
    if (ir::SizeOf(value) == 0) {
      const Array empty(ir::DTypeOf(value), ir::ShapeOf(value).vec());
      result.set(ir::ConstantOp::create(builder, value.getLoc(),
                                        ir::ToAttribute(entry.getContext(), empty)));
    } else if (port.is_state) {
      if (!ir::IsState(entry, value, port.name)) values_.insert(CopyFor(result));
    } else {
      const bool taken = IsSource(value) || value.getDefiningOp<ir::ConstantOp>();
      values_.insert(taken ? CopyFor(result) : value);
    }
  }
}

// Sliding along several axes at once would take a division for each element that is read.
void Roots::StoreIfFlattened(mlir::Value windowed) {
  auto reshape = windowed.getDefiningOp<ir::ReshapeOp>();
  if (reshape && ir::ShapeOf(windowed).size() == 1 && !IsSource(reshape.getX())) {
    values_.insert(windowed);
  }
}

void Roots::IsolateConvolution(ir::ConvolutionOp op) {
  values_.insert(op);
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    auto reshape = operand.get().getDefiningOp<ir::ReshapeOp>();
    ReadInPlace(operand, reshape && IsSource(reshape.getX()) ? reshape.getX() : operand.get());
  }
}

mlir::Value Roots::WindowedSource(mlir::OpOperand& operand, const Machine& machine) const {
  constexpr int kColumn = 2;
  mlir::Value value = operand.get();
  const ir::Dims shape = ir::ShapeOf(value);
  ir::IndexSpace space(
      {{ElementCount(shape.drop_back(2))}, {shape[shape.size() - 2]}, {shape.back()}});
  ir::Position position = ir::OwnPosition(space, value);
  bool windowed = false;
  while (!IsSource(value)) {
    mlir::Operation* op = value.getDefiningOp();
    if (!ir::IsStridedView(op)) return nullptr;
    windowed |= isa<ir::WindowOp>(op);
    position = ir::OperandPosition(space, op->getOpOperand(0), position);
    value = op->getOperand(0);
  }
  // The left operand is read an element at a time, and the right one in vectors.
  const ir::Index flat = ir::Linearize(position.coordinates, ir::ShapeOf(value));
  const int64_t lanes = machine.vector_bytes / ByteSize(RealOf(ir::DTypeOf(value)));
  const bool readable =
      operand.getOperandNumber() == 0 || space.NearOffsets(flat, kColumn, lanes, lanes);
  return windowed && readable ? value : nullptr;
}

void Roots::IsolateMatmulOperand(mlir::OpOperand& operand, const Machine& machine) {
  if (const mlir::Value source = machine.is_gpu ? nullptr : WindowedSource(operand, machine)) {
    return ReadInPlace(operand, source);
  }
  const std::optional<ir::MatrixView> view =
      ir::ViewAsMatrix(operand.get(), [&](mlir::Value x) { return attended_.contains(x); });
  if (IsReadableInPlace(view, machine)) return ReadInPlace(operand, view->stored);
  // A matmul turns its operands in registers, for less than the kernel that stores them could.
  auto transpose = operand.get().getDefiningOp<ir::TransposeOp>();
  if (transpose && !machine.is_gpu &&
      transpose.getOrder().take_back(2).front() + 1 == std::ssize(transpose.getOrder())) {
    return ReadInPlace(operand, transpose.getX());
  }
  values_.insert(operand.get());
}

void Roots::ReadInPlace(mlir::OpOperand& operand, mlir::Value stored) {
  // A shared view might be stored for another user's sake, in a layout that this one cannot read.
  mlir::OpOperand* use = &operand;
  while (use->get() != stored) {
    mlir::Operation* copy = mlir::OpBuilder(use->getOwner()).clone(*use->get().getDefiningOp());
    use->set(copy->getResult(0));
    use = &copy->getOpOperand(0);
  }
  if (IsSource(stored)) return;
  values_.insert(stored.getDefiningOp<ir::ConstantOp>() ? CopyFor(*use) : stored);
}

void Roots::IsolateTransform(ir::FftOp fft, const Machine& machine) {
  if (!IsSource(fft)) values_.insert(machine.is_gpu ? fft.getResult() : UsedBins(fft));
  if (!machine.is_gpu) return;
  mlir::Value stored = fft.getX();
  while (!IsSource(stored) && stored.getDefiningOp<ir::ReshapeOp>()) {
    stored = stored.getDefiningOp()->getOperand(0);
  }
  // cuFFT reads memory, and destroys the operand of an irfft.
  if (fft.getTransform() == ir::Transform::kIrfft) {
    values_.insert(CopyFor(fft.getXMutable()));
  } else if (!IsSource(stored)) {
    values_.insert(stored);
  }
}

// Lifetimes depend on the roots, so a first choice is made for speed alone.
void Roots::ChooseOptionalRoots(mlir::func::FuncOp entry, const Machine& machine) {
  const llvm::DenseSet<mlir::Value> required = values_;
  StoreWhereCheaper(entry, machine, nullptr);
  const Lifetimes lifetimes(entry, required, std::exchange(values_, required));
  StoreWhereCheaper(entry, machine, &lifetimes);
  repeats_ = RepeatCheapRoots(entry, machine, Lifetimes(entry, required, values_),
                              [&](mlir::Value value) { return IsSource(value); });
  values_.insert_range(repeats_);
}

void Roots::StoreWhereCheaper(mlir::func::FuncOp entry, const Machine& machine,
                              const Lifetimes* lifetimes) {
  llvm::DenseMap<mlir::Value, Cost> costs;
  const llvm::DenseSet<mlir::Value> masks = MasksOf(entry, *this);
  for (mlir::Operation& op : entry.front().without_terminator()) {
    const mlir::Value value = op.getResult(0);
    if (IsSource(value) || isa<ir::FftOp>(op) || AttentionAt(&op, *this)) continue;
    Cost cost{.instructions = InstructionsOf(&op)};
    for (mlir::Value operand : op.getOperands()) {
      if (IsSource(operand)) {
        cost.sources.insert(operand);
      } else {
        cost.instructions += costs[operand].instructions;
        cost.sources.insert_range(costs[operand].sources);
      }
    }
    const bool is_stored_part = isa<ir::RealOp, ir::ImagOp>(op) && IsSource(op.getOperand(0));
    const bool computes = op.getNumOperands() > 0 && !ir::IsStridedView(&op) && !is_stored_part;
    const bool may_store = computes && !masks.contains(value);
    const Demand demand = may_store ? DemandFor(value, *this) : Demand();
    if (may_store && lifetimes && IsBetterKept(value, cost, *this, machine, *lifetimes)) {
      values_.insert(value);
      freeing_.insert(value);
    } else if (IsBranch(value)) {
      values_.insert(value);
    } else if ((!machine.is_gpu && Interleaves(&op)) ||
               (computes && IsCheaperStored(value, cost, demand, machine, lifetimes))) {
      values_.insert(value);
      if (lifetimes) optional_.insert(value);
    } else {
      costs[value] = std::move(cost);
    }
  }
}

}  // namespace argand::passes
