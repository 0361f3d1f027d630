// potrf and getrf, which only queue work, and so may be captured.
#include <cmath>

#include "tests/gpusim/cublas/product.h"
#include "tests/gpusim/cusolver/handle.h"

namespace argand::gpusim::cusolver {
namespace {

using cublas::WrittenIntegers;

Access WorkspaceOf(const Dense& a, const void* address) {
  const int size = cublas::ElementBytes(a.type);
  return {"the workspace", Access::kScratch, address, static_cast<uint64_t>(size),
          WorkspaceElements(a) * size};
}

void CheckCall(Handle& handle, const std::string& call, const Dense& a) {
  a.Check(kInvalid);
  library::CheckWarm(handle.warm, call + a.Form(), handle.stream, CUSOLVER_STATUS_EXECUTION_FAILED);
}

cusolverStatus_t BufferSize(const char* routine, cusolverDnHandle_t handle, const Dense& a,
                            int* elements) {
  return Call(routine, handle, [&](Handle&) {
    a.Check(kInvalid);
    *elements = WorkspaceElements(a);
  });
}

bool IsUpper(cublasFillMode_t fill) {
  if (fill > CUBLAS_FILL_MODE_UPPER) Violate(kInvalid, "the fill mode is ", fill);
  return fill == CUBLAS_FILL_MODE_UPPER;
}

bool HasNanInRow(const matrices::Matrix& lower, int64_t row) {
  for (int64_t j = 0; j <= row; ++j) {
    if (std::isnan(std::norm(lower(row, j)))) return true;
  }
  return false;
}

// The batched call uses the other triangle as its workspace, and so `spoils` it.
int Factor(const Dense& a, std::byte* data, bool upper, bool spoils) {
  matrices::Matrix lower = upper ? Transposed(a.Load(data)) : a.Load(data);
  int info = Cholesky(lower);
  if (info > 0 && HasNanInRow(lower, info - 1)) {
    // cuSOLVER takes a NaN for a positive number, so it spreads.
    for (int64_t i = info - 1; i < a.rows; ++i) {
      for (int64_t j = info - 1; j <= i; ++j) lower(i, j) = NAN;
    }
    info = 0;
  }
  for (int64_t j = 0; spoils && j < a.rows; ++j) {
    for (int64_t i = 0; i < j; ++i) lower(i, j) = NAN;
  }
  a.Store(data, upper ? Transposed(lower) : lower);
  return info;
}

cusolverStatus_t Potrf(const char* routine, cusolverDnHandle_t handle, cublasFillMode_t fill,
                       const Dense& a, void* workspace, int elements, int* info) {
  return Call(routine, handle, [&](Handle& state) {
    CheckCall(state, routine, a);
    if (elements < WorkspaceElements(a)) Violate(kInvalid, "the workspace is too small");
    library::Enqueue(
        state.owner, state.stream, routine,
        {a.As(Access::kUpdate), WrittenIntegers("info", info, 1), WorkspaceOf(a, workspace)},
        [a, upper = IsUpper(fill)](Data data) {
          *reinterpret_cast<int*>(data[1]) = Factor(a, data[0], upper, /*spoils=*/false);
        });
  });
}

cusolverStatus_t PotrfBatched(const char* routine, cusolverDnHandle_t handle, cublasFillMode_t fill,
                              const Dense& a, int* info, int count) {
  return Call(routine, handle, [&](Handle& state) {
    CheckCall(state, absl::StrCat(routine, count), a);
    if (count < 1) Violate(kInvalid, "the batch count is ", count);
    const auto factor = [=, upper = IsUpper(fill)](Data data) {
      for (int i = 0; i < count; ++i)
        reinterpret_cast<int*>(data[0])[i] = Factor(a, data[1 + i], upper, /*spoils=*/true);
    };
    library::EnqueueIndirect(state.owner, state.stream, routine, {a.AsTable(count)},
                             [=](Data tables) {
                               library::Task task{{WrittenIntegers("info", info, count)}, factor};
                               for (int i = 0; i < count; ++i)
                                 task.accesses.push_back(a.As(Access::kUpdate, tables[0], i));
                               return task;
                             });
  });
}

cusolverStatus_t Getrf(const char* routine, cusolverDnHandle_t handle, const Dense& a,
                       void* workspace, int* pivots, int* info) {
  return Call(routine, handle, [&](Handle& state) {
    CheckCall(state, routine, a);
    library::Enqueue(
        state.owner, state.stream, routine,
        {a.As(Access::kUpdate), WrittenIntegers("the pivots", pivots, std::min(a.rows, a.columns)),
         WrittenIntegers("info", info, 1), WorkspaceOf(a, workspace)},
        [a](Data data) { *reinterpret_cast<int*>(data[2]) = cublas::Getrf(a, data[0], data[1]); });
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define GPUSIM_TYPED_ROUTINES(X, T, type)                                                         \
  cusolverStatus_t cusolverDn##X##potrf_bufferSize(cusolverDnHandle_t handle, cublasFillMode_t,   \
                                                   int n, T* a, int lda, int* elements) {         \
    return BufferSize(__func__, handle, {"A", a, type, n, n, lda}, elements);                     \
  }                                                                                               \
  cusolverStatus_t cusolverDn##X##potrf(cusolverDnHandle_t handle, cublasFillMode_t fill, int n,  \
                                        T* a, int lda, T* workspace, int elements, int* info) {   \
    return Potrf(__func__, handle, fill, {"A", a, type, n, n, lda}, workspace, elements, info);   \
  }                                                                                               \
  cusolverStatus_t cusolverDn##X##potrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill,  \
                                               int n, T* a[], int lda, int* info, int count) {    \
    return PotrfBatched(__func__, handle, fill, {"A", static_cast<void*>(a), type, n, n, lda},    \
                        info, count);                                                             \
  }                                                                                               \
  cusolverStatus_t cusolverDn##X##getrf_bufferSize(cusolverDnHandle_t handle, int m, int n, T* a, \
                                                   int lda, int* elements) {                      \
    return BufferSize(__func__, handle, {"A", a, type, m, n, lda}, elements);                     \
  }                                                                                               \
  cusolverStatus_t cusolverDn##X##getrf(cusolverDnHandle_t handle, int m, int n, T* a, int lda,   \
                                        T* workspace, int* pivots, int* info) {                   \
    return Getrf(__func__, handle, {"A", a, type, m, n, lda}, workspace, pivots, info);           \
  }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

GPUSIM_TYPED_ROUTINES(S, float, CUDA_R_32F)
GPUSIM_TYPED_ROUTINES(D, double, CUDA_R_64F)
GPUSIM_TYPED_ROUTINES(C, cuComplex, CUDA_C_32F)
GPUSIM_TYPED_ROUTINES(Z, cuDoubleComplex, CUDA_C_64F)

}  // extern "C"

}  // namespace argand::gpusim::cusolver
