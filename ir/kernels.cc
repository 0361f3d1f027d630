#include "ir/kernels.h"

#include "ir/signature.h"

namespace argand::ir {

std::vector<Kernel> KernelsOf(mlir::func::FuncOp entry) {
  std::vector<Kernel> kernels;
  for (FusionOp fusion : entry.getOps<FusionOp>()) {
    if (kernels.empty() || kernels.back().front().getKernelAttr() != fusion.getKernelAttr()) {
      kernels.emplace_back();
    }
    kernels.back().push_back(fusion);
  }
  return kernels;
}

mlir::LogicalResult VerifyKernels(mlir::func::FuncOp entry) {
  for (mlir::Operation& op : entry.front().without_terminator()) {
    if (!isa<FusionOp, ConstantOp>(op)) return Reject(&op) << "is in no fusion; fuse comes first";
  }
  llvm::DenseSet<mlir::Value> returned;
  for (auto [number, result] : llvm::enumerate(ReturnOf(entry)->getOperands())) {
    const Port port = ResultPort(entry, number);
    if (SizeOf(result) == 0 || (port.is_state && result == FindState(entry, port.name))) continue;
    if (result.getDefiningOp<FusionOp>() && returned.insert(result).second) continue;
    return Reject(ReturnOf(entry)) << "no fusion writes '" << port.name << "'; fuse comes first";
  }
  const std::vector<Kernel> kernels = KernelsOf(entry);
  for (const Kernel& kernel : kernels) {
    const llvm::SmallPtrSet<mlir::Operation*, 8> sections(kernel.begin(), kernel.end());
    for (FusionOp fusion : kernel) {
      if (llvm::any_of(fusion->getUsers(), [&](auto* user) { return sections.contains(user); })) {
        return Reject(fusion) << "another section of '" << fusion.getKernel() << "' reads it";
      }
      if (WritesState(fusion) &&
          (&kernel != &kernels.back() || fusion.getSchedule() != Schedule::kLoop)) {
        return Reject(fusion) << "only loops in the last kernel may write state";
      }
    }
  }
  return mlir::success();
}

bool WritesState(FusionOp fusion) {
  return llvm::any_of(fusion.getOutputs(), [](mlir::Value out) { return StorageOf(out) != out; });
}

mlir::Value StorageOf(mlir::Value value) {
  for (mlir::OpOperand& use : value.getUses()) {
    auto end = dyn_cast<mlir::func::ReturnOp>(use.getOwner());
    if (!end || !value.getDefiningOp<FusionOp>()) continue;
    const Port port = ResultPort(end.getParentOp(), use.getOperandNumber());
    if (port.is_state) return FindState(end.getParentOp(), port.name);
  }
  return value;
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
