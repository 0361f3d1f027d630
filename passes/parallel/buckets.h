// The buckets of a fused entry point, each a kernel whose sections are its collectives.
#pragma once

#include "ir/kernels.h"

namespace argand::passes {

// The bucket that takes a result of `fusion`: of several, the first.
std::optional<int64_t> BucketFedBy(ir::FusionOp fusion);

// Moves each bucket to right after the kernel that completes it, or the bucket before it.
void StartBucketsEarly(mlir::func::FuncOp entry);

// Where each of a bucket's tensors lies in it, and last where it ends.
llvm::SmallVector<int64_t> OffsetsIn(const ir::Kernel& bucket);

}  // namespace argand::passes
