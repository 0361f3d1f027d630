#include "runtime/cuda/blas.h"

#include <algorithm>
#include <climits>

#include "runtime/cuda/blas_terms.h"
#include "support/array.h"
#include "support/status.h"

namespace argand::cuda {

// Buffers of Argand's complex types go to cuBLAS as they are. cuBLAS wants twice the alignment
// that std::complex promises: the artifact's verifier and the 16-byte rule for buffers provide it.
template <typename Ours, typename Theirs>
constexpr bool kSameLayout =
    sizeof(Ours) == sizeof(Theirs) && alignof(Theirs) == sizeof(Ours) &&
    std::is_same_v<typename Ours::value_type, decltype(Theirs::x)> && offsetof(Theirs, x) == 0 &&
    offsetof(Theirs, y) == sizeof(typename Ours::value_type);
static_assert(kSameLayout<C64, cuComplex> && kSameLayout<C128, cuDoubleComplex>);

struct BlasFunctions {
  // The routines for one element type, whose names differ by one letter.
  template <typename T, typename Gemm, typename GemmBatched, typename Gemv>
  struct Typed {
    static T Scalar(const schema::Complex& value) {
      if constexpr (std::is_floating_point_v<T>) {
        return static_cast<T>(value.real());
      } else {
        using Real = decltype(T::x);
        return {static_cast<Real>(value.real()), static_cast<Real>(value.imag())};
      }
    }

    void Bind(Library& library, const std::string& letter) {
      library.Bind(gemm, "cublas" + letter + "gemm_v2");
      library.Bind(gemm_batched, "cublas" + letter + "gemmStridedBatched");
      library.Bind(gemv, "cublas" + letter + "gemv_v2");
    }

    Gemm* gemm = nullptr;
    GemmBatched* gemm_batched = nullptr;
    Gemv* gemv = nullptr;
  };

  // Calls `visitor` with the routines for f32, f64, c64 or c128.
  template <typename Visitor>
  cublasStatus_t Visit(schema::DType dtype, const Visitor& visitor) const {
    if (dtype == schema::DType::F32) return visitor(f32);
    if (dtype == schema::DType::F64) return visitor(f64);
    return dtype == schema::DType::C64 ? visitor(c64) : visitor(c128);
  }

  absl::Status Check(cublasStatus_t status, const char* call) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("cuBLAS's ", call, " failed with ", status_name(status)));
  }

#define ARGAND_TYPED(T, letter)                                                             \
  Typed<T, decltype(cublas##letter##gemm_v2), decltype(cublas##letter##gemmStridedBatched), \
        decltype(cublas##letter##gemv_v2)>
  ARGAND_TYPED(float, S) f32;
  ARGAND_TYPED(double, D) f64;
  ARGAND_TYPED(cuComplex, C) c64;
  ARGAND_TYPED(cuDoubleComplex, Z) c128;
#undef ARGAND_TYPED

  // Spelled out, because C++ sees overloads of the Ex calls.
  cublasStatus_t (*gemm_ex)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, const void*, cudaDataType,
                            int, const void*, void*, cudaDataType, int, cublasComputeType_t,
                            cublasGemmAlgo_t) = nullptr;
  cublasStatus_t (*gemm_batched_ex)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                    int, const void*, const void*, cudaDataType, int, long long,
                                    const void*, cudaDataType, int, long long, const void*, void*,
                                    cudaDataType, int, long long, int, cublasComputeType_t,
                                    cublasGemmAlgo_t) = nullptr;
  cublasStatus_t (*gemm_group_ex)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void* const*, cudaDataType, int,
                                  const void* const*, cudaDataType, int, const void*, void* const*,
                                  cudaDataType, int, int, cublasComputeType_t,
                                  cublasGemmAlgo_t) = nullptr;
  decltype(&cublasCreate_v2) create = nullptr;
  decltype(&cublasDestroy_v2) destroy = nullptr;
  decltype(&cublasSetStream_v2) set_stream = nullptr;
  decltype(&cublasSetWorkspace_v2) set_workspace = nullptr;
  decltype(&cublasSetMathMode) set_math_mode = nullptr;
  decltype(&cublasGetStatusName) status_name = nullptr;
};

// A cast picks an overload only if the header has one of exactly that type.
static_assert(requires {
  static_cast<decltype(BlasFunctions::gemm_ex)>(cublasGemmEx);
  static_cast<decltype(BlasFunctions::gemm_batched_ex)>(cublasGemmStridedBatchedEx);
  static_cast<decltype(BlasFunctions::gemm_group_ex)>(cublasGemmBatchedEx);
});

namespace {

absl::Status Load(const Driver& driver, BlasFunctions& functions) {
  Library library = OpenBlas(driver.version);
  ARGAND_RETURN_IF_ERROR(library.CheckOpen("cuBLAS"));
  functions.f32.Bind(library, "S");
  functions.f64.Bind(library, "D");
  functions.c64.Bind(library, "C");
  functions.c128.Bind(library, "Z");
  library.Bind(functions.gemm_ex, "cublasGemmEx");
  library.Bind(functions.gemm_batched_ex, "cublasGemmStridedBatchedEx");
  library.Bind(functions.gemm_group_ex, "cublasGemmBatchedEx");
  library.Bind(functions.create, "cublasCreate_v2");
  library.Bind(functions.destroy, "cublasDestroy_v2");
  library.Bind(functions.set_stream, "cublasSetStream_v2");
  library.Bind(functions.set_workspace, "cublasSetWorkspace_v2");
  library.Bind(functions.set_math_mode, "cublasSetMathMode");
  library.Bind(functions.status_name, "cublasGetStatusName");
  return library.status();
}

// What NVIDIA advises.
int64_t WorkspaceBytes(int capability) { return (capability >= 90 ? 32 : 4) << 20; }

absl::Status CheckFitInt(std::initializer_list<int64_t> sizes) {
  if (std::max(sizes) <= INT_MAX) return absl::OkStatus();
  return InvalidArgument("cuBLAS takes sizes up to ", INT_MAX, ", but one is ", std::max(sizes));
}

// For what the typed routines lack: 16-bit types and TF32.
cublasStatus_t GemmEx(const BlasFunctions& functions, cublasHandle_t handle, const schema::GemmT& g,
                      std::span<void* const> operands) {
  const cudaDataType type = DataTypeOf(g.dtype);
  const Scale alpha(g.dtype, *g.alpha), beta(g.dtype, *g.beta);
  if (g.batch == 1) {
    return functions.gemm_ex(handle, OperationOf(g.op_a), OperationOf(g.op_b), g.m, g.n, g.k,
                             alpha.data(), operands[0], type, g.lda, operands[1], type, g.ldb,
                             beta.data(), operands[2], type, g.ldc, ComputeTypeOf(g),
                             CUBLAS_GEMM_DEFAULT);
  }
  return functions.gemm_batched_ex(handle, OperationOf(g.op_a), OperationOf(g.op_b), g.m, g.n, g.k,
                                   alpha.data(), operands[0], type, g.lda, g.stride_a, operands[1],
                                   type, g.ldb, g.stride_b, beta.data(), operands[2], type, g.ldc,
                                   g.stride_c, g.batch, ComputeTypeOf(g), CUBLAS_GEMM_DEFAULT);
}

// The real product y' = x' op(A)', on rows whose increments serve as leading dimensions.
schema::GemmT AsRowTimesMatrix(const schema::GemvT& gemv) {
  const bool transposed = gemv.op != schema::MatrixOp::None;
  schema::GemmT gemm;
  gemm.dtype = gemv.dtype;
  gemm.op_b = transposed ? schema::MatrixOp::None : schema::MatrixOp::Transpose;
  gemm.m = 1;
  gemm.n = transposed ? gemv.n : gemv.m;
  gemm.k = transposed ? gemv.m : gemv.n;
  gemm.lda = gemv.incx;
  gemm.ldb = gemv.lda;
  gemm.ldc = gemv.incy;
  gemm.alpha = std::make_unique<schema::Complex>(*gemv.alpha);
  gemm.beta = std::make_unique<schema::Complex>(*gemv.beta);
  return gemm;
}

}  // namespace

absl::StatusOr<Blas> Blas::Create(Context& context, CUstream stream, Workspaces& workspaces) {
  static BlasFunctions functions;
  static const absl::Status loaded = Load(context.driver(), functions);
  ARGAND_RETURN_IF_ERROR(loaded);

  Blas blas(functions);
  const int64_t bytes = blas.workspace_bytes_ = WorkspaceBytes(context.capability());
  ARGAND_ASSIGN_OR_RETURN(blas.workspace_, workspaces.Get(bytes));
  cublasHandle_t handle = nullptr;
  ARGAND_RETURN_IF_ERROR(functions.Check(functions.create(&handle), "Create"));
  blas.handle_ = context.Own(handle, functions.destroy);
  // In this order, because setting the stream discards the workspace.
  ARGAND_RETURN_IF_ERROR(functions.Check(functions.set_stream(handle, stream), "SetStream"));
  ARGAND_RETURN_IF_ERROR(functions.Check(
      functions.set_workspace(handle, blas.workspace_.get(), bytes), "SetWorkspace"));
  ARGAND_RETURN_IF_ERROR(functions.Check(
      functions.set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
      "SetMathMode"));
  return blas;
}

absl::Status Blas::Submit(const schema::GemmT& g, std::span<void* const> operands) const {
  ARGAND_RETURN_IF_ERROR(CheckFitInt({g.m, g.n, g.k, g.lda, g.ldb, g.ldc, g.batch}));
  if (IsNarrow(g.dtype) || g.tf32) {
    return functions_->Check(GemmEx(*functions_, handle_.get(), g, operands), "GemmEx");
  }
  const cublasStatus_t status = functions_->Visit(g.dtype, [&](const auto& typed) {
    auto alpha = typed.Scalar(*g.alpha);
    auto beta = typed.Scalar(*g.beta);
    const auto matrix = [&](int i) { return static_cast<decltype(&alpha)>(operands[i]); };
    if (g.batch == 1) {
      return typed.gemm(handle_.get(), OperationOf(g.op_a), OperationOf(g.op_b), g.m, g.n, g.k,
                        &alpha, matrix(0), g.lda, matrix(1), g.ldb, &beta, matrix(2), g.ldc);
    }
    return typed.gemm_batched(handle_.get(), OperationOf(g.op_a), OperationOf(g.op_b), g.m, g.n,
                              g.k, &alpha, matrix(0), g.lda, g.stride_a, matrix(1), g.ldb,
                              g.stride_b, &beta, matrix(2), g.ldc, g.stride_c, g.batch);
  });
  return functions_->Check(status, "gemm");
}

absl::Status Blas::Submit(const schema::GemvT& g, std::span<void* const> operands) const {
  // cuBLAS has no gemv for 16-bit types.
  if (IsNarrow(g.dtype)) {
    return Submit(AsRowTimesMatrix(g), std::array{operands[1], operands[0], operands[2]});
  }
  ARGAND_RETURN_IF_ERROR(CheckFitInt({g.m, g.n, g.lda, g.incx, g.incy}));
  const cublasStatus_t status = functions_->Visit(g.dtype, [&](const auto& typed) {
    auto alpha = typed.Scalar(*g.alpha);
    auto beta = typed.Scalar(*g.beta);
    const auto elements = [&](int i) { return static_cast<decltype(&alpha)>(operands[i]); };
    return typed.gemv(handle_.get(), OperationOf(g.op), g.m, g.n, &alpha, elements(0), g.lda,
                      elements(1), g.incx, &beta, elements(2), g.incy);
  });
  return functions_->Check(status, "gemv");
}

std::vector<void*> Blas::TableFor(const schema::GemmGroupT& group,
                                  std::span<void* const> operands) {
  const schema::GemmT& g = *group.gemm;
  const std::array strides = {g.stride_a, g.stride_b, g.stride_c};
  const int64_t element = ByteSize(static_cast<DType>(g.dtype));
  std::vector<void*> table;
  for (size_t role = 0; role < strides.size(); ++role) {
    for (size_t position = role; position < operands.size(); position += strides.size()) {
      for (int64_t matrix = 0; matrix < g.batch; ++matrix) {
        table.push_back(static_cast<std::byte*>(operands[position]) +
                        matrix * strides[role] * element);
      }
    }
  }
  return table;
}

absl::Status Blas::Submit(const schema::GemmGroupT& group, std::span<void* const> table) const {
  const schema::GemmT& g = *group.gemm;
  const int64_t count = std::ssize(table) / 3;
  ARGAND_RETURN_IF_ERROR(CheckFitInt({g.m, g.n, g.k, g.lda, g.ldb, g.ldc, count}));
  const cudaDataType type = DataTypeOf(g.dtype);
  const Scale alpha(g.dtype, *g.alpha), beta(g.dtype, *g.beta);
  return functions_->Check(
      functions_->gemm_group_ex(handle_.get(), OperationOf(g.op_a), OperationOf(g.op_b), g.m, g.n,
                                g.k, alpha.data(), table.data(), type, g.lda, table.data() + count,
                                type, g.ldb, beta.data(), table.data() + 2 * count, type, g.ldc,
                                count, ComputeTypeOf(g), CUBLAS_GEMM_DEFAULT),
      "GemmBatchedEx");
}

}  // namespace argand::cuda
