#pragma once

#include "passes/machine.h"
#include "passes/passes.h"

namespace argand::passes {

// The base of a pass whose `arch` option names the machine to compile for.
template <typename Base>
class MachinePass : public Base {
 public:
  using Base::Base;

  mlir::LogicalResult initialize(mlir::MLIRContext* context) override {
    absl::StatusOr<Machine> machine = DescribeMachine(this->arch);
    if (!machine.ok()) {
      return mlir::emitError(mlir::UnknownLoc::get(context),
                             std::string(machine.status().message()));
    }
    machine_ = *std::move(machine);
    return mlir::success();
  }

 protected:
  const Machine& machine() const { return machine_; }

 private:
  Machine machine_{};
};

}  // namespace argand::passes
