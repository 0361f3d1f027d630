#include "passes/target/op_cycles.h"

#include "ir/control_flow.h"
#include "ir/solvers.h"
#include "passes/fusion/roots.h"

namespace argand::passes {
namespace {

double CyclesOfBody(mlir::Operation* owner, const Target& target) {
  double cycles = 0;
  for (mlir::Operation& op : owner->getRegion(0).front().without_terminator()) {
    cycles += CyclesOf(&op, target);
  }
  if (auto loop = dyn_cast<ir::ScanLoopOp>(owner)) {
    return cycles * loop.getTrips() * loop.getBands().value_or(1);
  }
  if (!isa<ir::FusionOp>(owner)) return cycles;
  // From beyond the first-level cache.
  constexpr double kCyclesPerLoad = 4;
  for (mlir::Value x : ir::Joined(owner->getOperands(), owner->getResults())) {
    cycles += kCyclesPerLoad * VectorsOf(x, target);
  }
  return cycles;
}

}  // namespace

double VectorsOf(mlir::Value x, const Target& target) {
  constexpr double kBytesOfTeam = 256;
  return ir::BytesOf(x) / (target.has_teams() ? kBytesOfTeam : target.vector_bytes);
}

double CyclesOf(mlir::Operation* op, const Target& target) {
  if (op->getNumRegions() == 1 && !isa<ir::CompositeOp>(op)) return CyclesOfBody(op, target);
  if (op->getNumResults() == 0) return 0;
  const mlir::Value y = op->getResult(0);
  if (op->hasTrait<ir::Pointwise>() || op->hasTrait<ir::View>() || op->getNumOperands() == 0) {
    return VectorsOf(y, target) * InstructionsOf(op);
  }
  const mlir::Value x = op->getOperand(0);
  if (isa<ir::MatmulOp, ir::ConvolutionOp>(op)) {
    const double factors = static_cast<double>(ir::SizeOf(x)) * ir::SizeOf(op->getOperand(1)) /
                           std::max<int64_t>(ir::SizeOf(y), 1);
    const double depth = isa<ir::MatmulOp>(op) ? ir::ShapeOf(x).back() : std::sqrt(factors) * 3;
    return VectorsOf(y, target) * depth * (IsComplex(ir::DTypeOf(y)) ? 1 : 0.5);
  }
  if (ir::IsSolver(op)) return VectorsOf(x, target) * 4 * ir::ShapeOf(x).back();
  return VectorsOf(x, target) * (isa<ir::FftOp>(op) ? 30 : 2);
}

}  // namespace argand::passes
