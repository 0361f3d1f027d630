#include "codegen/cuda/library_calls.h"

#include "codegen/cuda/convolution_call.h"
#include "codegen/cuda/epilogue_call.h"
#include "codegen/cuda/fft_call.h"
#include "codegen/cuda/product_call.h"
#include "passes/library/batching.h"
#include "passes/library/epilogue.h"

namespace argand::codegen::cuda {
namespace {

mlir::LogicalResult DescribeGroup(const ir::Kernel& kernel, const Placement& placement,
                                  schema::NodeT& node) {
  schema::GemmGroupT group;
  for (ir::FusionOp fusion : kernel) {
    if (!passes::AreAlikeProducts(kernel.front(), fusion)) {
      return ir::Reject(fusion) << "only aligned matrix products of one form can share the call '"
                                << fusion.getKernel() << "'";
    }
    schema::NodeT member;
    const mlir::Value result = fusion.getBody()->getTerminator()->getOperand(0);
    if (failed(DescribeProduct(passes::ProductBehind(result), placement, member))) {
      return mlir::failure();
    }
    llvm::append_range(node.operands, member.operands);
    group.gemm = std::make_unique<schema::GemmT>(*member.work.AsGemm());
  }
  node.work.Set(std::move(group));
  return mlir::success();
}

schema::GemmT* GemmOf(schema::WorkUnion& work) {
  if (auto* group = work.AsGemmGroup()) return group->gemm.get();
  return work.AsFusedGemm() ? work.AsFusedGemm()->gemm.get() : work.AsGemm();
}

bool IsSingle(schema::DType dtype) {
  return dtype == schema::DType::F32 || dtype == schema::DType::C64;
}

// Such a product may be a Fourier transform, which PyTorch never rounds to TF32.
bool HasConstantFactor(const schema::NodeT& node) {
  const size_t count = node.work.AsGemmGroup() ? node.operands.size() : 2;
  return llvm::any_of(llvm::ArrayRef(node.operands).take_front(count),
                      [](const auto& x) { return x.space() == schema::Space::Constants; });
}

}  // namespace

mlir::LogicalResult DescribeLibraryCall(const ir::Kernel& kernel, const std::string& symbol,
                                        const Placement& placement, KernelModule& kernels,
                                        schema::NodeT& node) {
  if (kernel.size() > 1) return DescribeGroup(kernel, placement, node);
  ir::FusionOp fusion = kernel.front();
  if (fusion.getNumResults() == 1) {
    mlir::Value result = fusion.getBody()->getTerminator()->getOperand(0);
    while (auto reshape = result.getDefiningOp<ir::ReshapeOp>()) result = reshape.getX();
    mlir::Operation* op = result.getDefiningOp();
    if (auto convolution = dyn_cast_if_present<ir::ConvolutionOp>(op)) {
      return DescribeConvolution(convolution, symbol, placement, kernels, node);
    }
    if (auto fft = dyn_cast_if_present<ir::FftOp>(op)) {
      return DescribeFftCall(fusion, fft, placement, node);
    }
    if (auto matmul = dyn_cast_if_present<ir::MatmulOp>(op)) {
      return DescribeProduct(matmul, placement, node);
    }
  }
  return DescribeEpilogue(fusion, symbol, placement, kernels, node);
}

void AllowTf32(const CompileOptions& options, schema::ProgramT& program) {
  for (const auto& entry : program.entries) {
    for (const auto& node : entry->nodes) {
      if (schema::GemmT* gemm = GemmOf(node->work)) {
        gemm->tf32 = options.tf32 && IsSingle(gemm->dtype) && !HasConstantFactor(*node);
      } else if (schema::ConvolutionT* convolution = node->work.AsConvolution()) {
        convolution->tf32 = options.tf32_convolutions && IsSingle(convolution->dtype);
      }
    }
  }
}

}  // namespace argand::codegen::cuda
