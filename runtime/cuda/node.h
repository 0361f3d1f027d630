// One node's work, ready to be put on a stream.
#pragma once

#include <optional>

#include "runtime/cuda/blas.h"
#include "runtime/cuda/blas_lt.h"
#include "runtime/cuda/dnn.h"
#include "runtime/cuda/fft.h"
#include "runtime/cuda/uploader.h"

namespace argand::cuda {

// A stream, and the libraries' handles and workspaces for the nodes on it.
struct Lane {
  CUstream stream = nullptr;
  Workspaces* workspaces = nullptr;
  std::unique_ptr<Dnn> dnn;
  std::optional<Blas> blas;
  FftPlans fft_plans;
};

// Everything here needs a Context::Scope.
class LoadedNode {
 public:
  // All the arguments outlive the node. `module` is null if the artifact has no code.
  LoadedNode(Context& context, CUmodule module, Lane& lane, const schema::NodeT& description)
      : context_(context), module_(module), lane_(lane), description_(description) {}

  const schema::NodeT& description() const { return description_; }
  CUstream stream() const { return lane_.stream; }

  // Does all that a capture forbids, but for a library's first run.
  absl::Status Prepare();

  // The first run of a routine of cuBLAS's or cuFFT's may load kernels and allocate. This makes
  // that run, on as many bytes of `scratch` as BytesToWarmUp says, and waits for it. Bind comes
  // after.
  absl::Status WarmUp(void* scratch, Uploader& uploader);
  // Zero for other work.
  int64_t BytesToWarmUp() const;

  absl::Status Bind(std::span<void* const> operands, Uploader& uploader);
  absl::Status Submit();

 private:
  absl::Status PrepareBlas();
  absl::Status PrepareKernel(const schema::CudaKernelT& kernel);
  absl::Status PrepareConvolution(const schema::ConvolutionT& call);
  absl::Status PrepareFused(const schema::FusedGemmT& call);
  // For when cuBLASLt has no algorithm.
  absl::Status PrepareUnfused(const schema::FusedGemmT& call);
  absl::Status SubmitUnfused(const schema::FusedGemmT& call);
  absl::Status Launch(const schema::CudaKernelT& kernel, std::span<void*> arguments);
  // A collective also reads the bytes between a bucket's tensors, which no kernel writes.
  absl::Status DefinePadding();
  // Empty if the work takes its operands' addresses directly.
  std::vector<void*> Table() const;

  Context& context_;
  CUmodule module_;
  Lane& lane_;
  const schema::NodeT& description_;
  std::vector<void*> operands_;

  CUfunction function_ = nullptr;
  Memory table_;
  size_t table_size_ = 0;
  std::unique_ptr<FusedProduct> fused_;
  // What a finisher reads.
  Memory product_;
};

}  // namespace argand::cuda
