#include "ir/kernels.h"

#include "ir/collectives.h"
#include "ir/indexing/position.h"
#include "ir/signature.h"

namespace argand::ir {
namespace {

// The state that this use returns a new value of, if it does.
std::optional<Port> StateOf(mlir::OpOperand& use) {
  auto end = dyn_cast<mlir::func::ReturnOp>(use.getOwner());
  if (!end) return std::nullopt;
  const Port port = ResultPort(end.getParentOp(), use.getOperandNumber());
  return port.is_state ? std::optional(port) : std::nullopt;
}

constexpr llvm::StringLiteral kChainAttr = "argand.chain";

bool ShareLaunch(FusionOp a, FusionOp b) {
  const std::optional<ChainLink> x = ChainOf(a), y = ChainOf(b);
  return x || y ? x && y && x->number == y->number : a.getKernelAttr() == b.getKernelAttr();
}

// What the schedule needs of its loops, if they do not have it.
const char* UnmetNeed(Schedule schedule, const Axes& axes) {
  const bool reduces = llvm::any_of(axes, [](Axis axis) { return axis.reduced; });
  if (schedule == Schedule::kMatmul) {
    const bool fits = axes.size() == 4 && axes.back().reduced &&
                      llvm::count_if(axes, [](Axis axis) { return axis.reduced; }) == 1;
    return fits ? nullptr : "the axes batch, m, n and k, reducing k alone";
  }
  if (!llvm::is_contained({Schedule::kLoop, Schedule::kRow, Schedule::kColumn}, schedule)) {
    return nullptr;
  }
  if (schedule == Schedule::kLoop && reduces) return "a domain with no reduced axis";
  if (schedule == Schedule::kRow && (!reduces || !axes.back().reduced)) {
    return "a domain whose last axis is reduced";
  }
  if (schedule == Schedule::kColumn && (!reduces || axes.back().reduced)) {
    return "a reduced axis, and a last axis that is not";
  }
  const bool has_unit = llvm::any_of(axes, [](Axis axis) { return axis.extent == 1; });
  return has_unit && (reduces || axes.size() > 1) ? "a domain with no axis of size 1" : nullptr;
}

// It works in place, on a tensor in the arena.
mlir::LogicalResult VerifyCollective(FusionOp fusion, mlir::Operation* op) {
  if (!HasSeat(op)) return Reject(op) << "is in no bucket; bucket-collectives comes first";
  const bool is_alone = fusion.getSchedule() == Schedule::kLibrary &&
                        fusion.getNumOperands() == 1 &&
                        llvm::hasSingleElement(fusion.getBody()->without_terminator()) &&
                        llvm::equal(op->getNextNode()->getOperands(), op->getResults());
  if (!is_alone) return Reject(op) << "must be all that a library call holds";
  const mlir::Value input = fusion.getOperand(0);
  auto maker = input.getDefiningOp<FusionOp>();
  if (maker && !CollectiveIn(maker) && input.hasOneUse() &&
      llvm::all_of(fusion->getUsers(), llvm::IsaPred<FusionOp>)) {
    return mlir::success();
  }
  return Reject(op) << "must read what a kernel made for it alone, and be read only by kernels";
}

mlir::LogicalResult VerifyFusion(FusionOp fusion) {
  const Axes axes = LoopsOf(fusion);
  const auto is_empty = [](mlir::Value value) { return SizeOf(value) == 0; };
  if (fusion.getOutputs().empty()) return Reject(fusion) << "has no results";
  if (CountPoints(axes) == 0) return Reject(fusion) << "its domain is empty";
  if (llvm::any_of(fusion.getInputs(), is_empty)) return Reject(fusion) << "reads an empty tensor";
  if (const char* need = UnmetNeed(fusion.getSchedule(), axes)) {
    return Reject(fusion) << "the schedule " << stringifyEnum(fusion.getSchedule()) << " needs "
                          << need;
  }
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    if (IsCollective(&op) && failed(VerifyCollective(fusion, &op))) return mlir::failure();
    auto primitive = dyn_cast<Primitive>(op);
    if (!primitive || isa<LiteralOp, StopGradientOp>(op)) {
      return Reject(&op) << "cannot be part of a fusion";
    }
    if (primitive.getPromotedOperands().empty()) continue;
    const DType dtype = primitive.getComputeDType();
    for (mlir::OpOperand& operand : primitive.getPromotedOperands()) {
      if (DTypeOf(operand.get()) == dtype) continue;
      return Reject(&op) << "would convert " << NameOf(operand.get())
                         << "; infer-dtypes comes first";
    }
  }
  return mlir::success();
}

mlir::LogicalResult VerifySections(const Kernel& kernel, bool is_last) {
  const llvm::SmallPtrSet<mlir::Operation*, 8> sections(kernel.begin(), kernel.end());
  const bool writes_state = llvm::any_of(kernel, WritesState);
  const auto is_library = [](FusionOp f) { return f.getSchedule() == Schedule::kLibrary; };
  const bool has_generated = !llvm::all_of(kernel, is_library);
  for (FusionOp fusion : kernel) {
    if (failed(VerifyFusion(fusion))) return mlir::failure();
    if (!ChainOf(fusion) &&
        llvm::any_of(fusion->getUsers(), [&](auto* user) { return sections.contains(user); })) {
      return Reject(fusion) << "another section of '" << fusion.getKernel() << "' reads it";
    }
    if (is_library(fusion) && has_generated) {
      return Reject(fusion) << "a library call cannot share the kernel '" << fusion.getKernel()
                            << "'";
    }
    if (!CollectiveIn(fusion) != !CollectiveIn(kernel.front())) {
      return Reject(fusion) << "only collectives can share the call '" << fusion.getKernel() << "'";
    }
    if (writes_state && !WritesState(fusion)) {
      return Reject(fusion) << "writes no state, but shares the kernel '" << fusion.getKernel()
                            << "', which a failed step skips";
    }
    if (writes_state && (!is_last || fusion.getSchedule() != Schedule::kLoop)) {
      return Reject(fusion) << "only loops in the last kernel may write state";
    }
  }
  return mlir::success();
}

}  // namespace

std::vector<Kernel> KernelsOf(mlir::func::FuncOp entry) {
  std::vector<Kernel> kernels;
  for (FusionOp fusion : entry.getOps<FusionOp>()) {
    if (kernels.empty() || !ShareLaunch(kernels.back().front(), fusion)) {
      kernels.emplace_back();
    }
    kernels.back().push_back(fusion);
  }
  return kernels;
}

std::optional<ChainLink> ChainOf(FusionOp fusion) {
  const auto link = fusion->getAttrOfType<mlir::DenseI64ArrayAttr>(kChainAttr);
  if (!link || link.size() != 3) return std::nullopt;
  return ChainLink{link[0], link[1], link[2]};
}

void SetChain(FusionOp fusion, ChainLink link) {
  fusion->setAttr(kChainAttr,
                  mlir::Builder(fusion).getDenseI64ArrayAttr({link.number, link.bands, link.step}));
}

void DropChains(mlir::func::FuncOp entry) {
  for (FusionOp fusion : entry.getOps<FusionOp>()) fusion->removeAttr(kChainAttr);
}

bool StaysInChain(mlir::Value value) {
  auto maker = value.getDefiningOp<FusionOp>();
  return maker && ChainOf(maker) && !value.use_empty() &&
         llvm::all_of(value.getUsers(), [&](mlir::Operation* user) {
           return isa<FusionOp>(user) && ShareLaunch(maker, cast<FusionOp>(user));
         });
}

mlir::LogicalResult VerifyKernels(mlir::func::FuncOp entry) {
  for (mlir::Operation& op : entry.front().without_terminator()) {
    if (!isa<FusionOp, ConstantOp>(op)) return Reject(&op) << "is in no fusion; fuse comes first";
  }
  llvm::DenseSet<mlir::Value> returned;
  for (auto [number, result] : llvm::enumerate(ReturnOf(entry)->getOperands())) {
    const Port port = ResultPort(entry, number);
    if (SizeOf(result) == 0 || (port.is_state && IsState(entry, result, port.name))) continue;
    if (result.getDefiningOp<FusionOp>() && returned.insert(result).second) continue;
    return Reject(ReturnOf(entry)) << "no fusion writes '" << port.name << "'; fuse comes first";
  }
  const std::vector<Kernel> kernels = KernelsOf(entry);
  for (const Kernel& kernel : kernels) {
    if (failed(VerifySections(kernel, &kernel == &kernels.back()))) return mlir::failure();
  }
  return mlir::success();
}

bool WritesState(FusionOp fusion) {
  return llvm::any_of(fusion->getUses(),
                      [](mlir::OpOperand& use) { return StateOf(use).has_value(); });
}

int64_t BytesMovedBy(FusionOp fusion) {
  int64_t bytes = 0;
  for (mlir::Value input : fusion.getInputs()) bytes += BytesOf(input);
  for (mlir::Value output : fusion.getOutputs()) bytes += BytesOf(output);
  return bytes;
}

mlir::Value StorageOf(mlir::Value value) {
  auto fusion = value.getDefiningOp<FusionOp>();
  // No kernel follows the one that writes state, so nothing else uses a new state.
  if (!fusion || !value.hasOneUse()) return value;
  const std::optional<Port> port = StateOf(*value.use_begin());
  if (!port) return value;
  auto entry = fusion->getParentOfType<mlir::func::FuncOp>();
  // An update nearly always reads the state, which spares a search through all the arguments.
  for (mlir::Value input : fusion.getInputs()) {
    if (IsState(entry, input, port->name)) return input;
  }
  return FindState(entry, port->name);
}

FusionOp CreateFusion(mlir::OpBuilder& builder, mlir::Location location, llvm::StringRef kernel,
                      Schedule schedule, const Axes& axes, mlir::ValueRange inputs,
                      mlir::TypeRange results) {
  Shape extents;
  Shape reduced;
  for (const Axis& axis : axes) {
    if (axis.reduced) reduced.push_back(std::ssize(extents));
    extents.push_back(axis.extent);
  }
  auto fusion =
      FusionOp::create(builder, location, results, inputs, kernel, schedule, extents, reduced);
  mlir::Block& body = fusion.getRegion().emplaceBlock();
  for (mlir::Value input : inputs) body.addArgument(input.getType(), location);
  return fusion;
}

}  // namespace argand::ir
