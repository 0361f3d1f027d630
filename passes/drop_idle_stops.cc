// A tracer stops the gradient of whatever has none yet, such as a loop's first state. That would
// set the first trip, or the first of many like formulas, apart from the others.
//
//   stop_gradient(x), where no `grad` can reach x   =>   x
#include "ir/gradient_flow.h"
#include "passes/passes.h"

namespace argand::passes {

#define GEN_PASS_DEF_DROPIDLESTOPS
#include "passes/passes.h.inc"

namespace {

struct DropIdleStops : impl::DropIdleStopsBase<DropIdleStops> {
  void runOnOperation() override {
    mlir::func::FuncOp entry = getOperation();
    if (entry.isExternal()) return;
    llvm::DenseSet<mlir::Value> dependent;
    entry.walk([&](ir::GradOp grad) { dependent.insert_range(grad.getXs()); });
    ir::DependentOps({entry.front().begin(), entry.front().end()}, dependent);
    for (ir::StopGradientOp stop : entry.getOps<ir::StopGradientOp>()) {
      if (!dependent.contains(stop) && !dependent.contains(stop.getX()))
        stop.replaceAllUsesWith(stop.getX());
    }
  }
};

}  // namespace
}  // namespace argand::passes
