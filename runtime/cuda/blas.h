// Matrix products by cuBLAS, which is loaded when the first step needs it.
#pragma once

#include <span>

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/context.h"

struct cublasContext;

namespace argand::cuda {

struct BlasFunctions;

// A handle and a workspace for one stream. Calls that may overlap each need their own.
// Everything here needs a Context::Scope.
class Blas {
 public:
  static absl::StatusOr<Blas> Create(Context& context, CUstream stream, Workspaces& workspaces);

  absl::Status Submit(const schema::GemmT& gemm, std::span<void* const> operands) const;
  absl::Status Submit(const schema::GemvT& gemv, std::span<void* const> operands) const;

  // The address of each A, then of each B, and then of each C.
  static std::vector<void*> TableFor(const schema::GemmGroupT& group,
                                     std::span<void* const> operands);
  // `table` is a copy of that in device memory.
  absl::Status Submit(const schema::GemmGroupT& group, std::span<void* const> table) const;

  // For cuBLASLt's calls on the same stream.
  std::span<std::byte> workspace() const {
    return {static_cast<std::byte*>(workspace_.get()), workspace_bytes_};
  }

 private:
  explicit Blas(const BlasFunctions& functions) : functions_(&functions) {}

  const BlasFunctions* functions_;
  Memory workspace_;
  size_t workspace_bytes_ = 0;
  Owned<cublasContext*> handle_;
};

}  // namespace argand::cuda
