#include "ir/convolution.h"
#include "passes/convolution/rewrites.h"
#include "passes/target/matmul_choice.h"

namespace argand::passes {
namespace {

using ir::ConvolutionRole;

// Each channel's parts become neighbouring channels, and so stay in its group.
Val PartsAsChannels(Val z) { return Interleave({Real(z), Imag(z)}, 1); }

// Each weight as the 2 by 2 matrix that multiplies by it, or by its conjugate.
Val AsBlocks(Val weight, bool conjugated) {
  const Val re = Real(weight);
  const Val im = conjugated ? -Imag(weight) : Imag(weight);
  return Interleave({Interleave({re, -im}, 1), Interleave({im, re}, 1)}, 0);
}

Val EveryOther(Val x, int64_t axis, int64_t first) {
  return Narrow(x, axis, first, x.shape()[axis] / 2, 2);
}

// One real convolution with twice the channels.
Val AsReal(ir::ConvolutionOp op, Val lhs, Val rhs) {
  const ConvolutionRole role = op.getRole();
  Shape shape = ir::ShapeOf(op).vec();
  shape[1] *= 2;
  if (role == ConvolutionRole::kWeight) shape[0] *= 2;
  // The input's role transposes the blocks, which conjugates them.
  lhs = role == ConvolutionRole::kInput ? AsBlocks(lhs, true) : PartsAsChannels(lhs);
  rhs = role == ConvolutionRole::kOutput ? AsBlocks(rhs, false) : PartsAsChannels(rhs);
  const Val real = Convolution(role, lhs, rhs, ir::Sliding::Of(op), shape);
  if (role != ConvolutionRole::kWeight) {
    const Val re = EveryOther(real, 1, 0);
    return Complex(re, EveryOther(real, 1, 1));
  }
  const auto part = [&](int64_t of_output, int64_t of_input) {
    return EveryOther(EveryOther(real, 0, of_output), 1, of_input);
  };
  const Val re = part(0, 0) - part(1, 1);
  return Complex(re, part(0, 1) + part(1, 0));
}

// Builds the matmuls in a block that is then thrown away, and asks what they would become.
bool WouldCallCublas(ir::ConvolutionOp op, const Target& target) {
  mlir::Block draft;
  mlir::OpBuilder at_end(op.getContext());
  at_end.setInsertionPointToEnd(&draft);
  ir::Builder builder(op.getLoc(), at_end);
  AsMatmuls(op, builder(op.getLhs()), builder(op.getRhs()), target);
  return llvm::any_of(draft.getOps<ir::MatmulOp>(),
                      [&](ir::MatmulOp matmul) { return IsLibraryCall(matmul, target); });
}

// cuDNN's deterministic algorithms for a small weight's gradient leave most of a GPU idle.
bool IsSmallWeightGradient(ir::ConvolutionOp op, const Target& target) {
  constexpr int64_t kMostWeights = 8192;
  return op.getRole() == ConvolutionRole::kWeight && op.getGroups() == 1 &&
         ir::SizeOf(op) <= kMostWeights && !ir::Is16BitFloat(ir::DTypeOf(op)) &&
         !WouldCallCublas(op, target);
}

// An ungrouped 1 by 1 convolution is a product, which would be rounded as products are. It must not
// be rounded more than a convolution may, nor lose the tensor cores where its size calls for them.
bool NeedsCudnn(ir::ConvolutionOp op, const Target& target, Tf32 tf32) {
  if (!IsPointwise(op) || op.getGroups() > 1) return !IsSmallWeightGradient(op, target);
  if (RealOf(ir::DTypeOf(op)) != DType::kF32 || tf32.products == tf32.convolutions) return false;
  return tf32.products || WouldCallCublas(op, target);
}

}  // namespace

Val LegalizeConvolution(ir::Builder& builder, ir::ConvolutionOp op, const Target& target,
                        Tf32 tf32) {
  const Val lhs = builder(op.getLhs());
  const Val rhs = builder(op.getRhs());
  if (rhs.size() == 0 || ir::SizeOf(op) == 0) return {};
  const DType dtype = lhs.dtype();
  if (target.Has(Library::kCudnn) && IsInexact(dtype) && NeedsCudnn(op, target, tf32)) {
    return IsComplex(dtype) ? AsReal(op, lhs, rhs) : Val();
  }
  if (!ir::Is16BitFloat(dtype)) return AsMatmuls(op, lhs, rhs, target);
  if (target.Has(Library::kCudnn)) {
    // cuBLAS would round the splits of a weight's gradient to 16 bits before they are added.
    return op.getRole() == ConvolutionRole::kWeight ? Val() : AsMatmuls(op, lhs, rhs, target);
  }
  const Val wide_lhs = Convert(lhs, DType::kF32);
  return Convert(AsMatmuls(op, wide_lhs, Convert(rhs, DType::kF32), target), dtype);
}

}  // namespace argand::passes
