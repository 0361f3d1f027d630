#pragma once

#include "codegen/placement.h"

namespace argand::codegen::cuda {

// Fills in the operands and the work of a library fusion that computes `fft`.
mlir::LogicalResult DescribeFftCall(ir::FusionOp fusion, ir::FftOp fft, const Placement& placement,
                                    schema::NodeT& node);

}  // namespace argand::codegen::cuda
