#pragma once

#include "codegen/kernel_module.h"

namespace argand::codegen {

// Describes a module that `plan-memory` has finished in `program`, all but the machine code, and
// adds its kernels to `kernels`.
mlir::LogicalResult EmitProgram(mlir::ModuleOp module, const passes::Machine& machine,
                                KernelModule& kernels, schema::ProgramT& program);

}  // namespace argand::codegen
