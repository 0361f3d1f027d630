// How a Fourier transform takes part in fusion.
#pragma once

#include "ir/indexing/index.h"
#include "ir/ops.h"
#include "passes/fusion/roots.h"

namespace argand::passes {

// The root of a CPU's transform: the slice, or the concat of slices, that picks all the bins that
// are used, so that the others are never stored; or else the transform itself.
mlir::Value UsedBins(ir::FftOp fft);

// The transform that `root` computes, or null.
ir::FftOp TransformAt(mlir::Operation* root, const Roots& roots);

// The axes before the transform's, the root's bins, the axes after, and the operand's positions,
// which are reduced as a matmul's k is.
ir::Axes TransformDomain(mlir::Operation* root, ir::FftOp fft);

}  // namespace argand::passes
