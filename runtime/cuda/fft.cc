#include "runtime/cuda/fft.h"

#include <cufft.h>

#include "runtime/library.h"
#include "support/array.h"
#include "support/status.h"

namespace argand::cuda {

#define ARGAND_CUFFT_FUNCTIONS(F) \
  F(Create)                       \
  F(Destroy)                      \
  F(SetAutoAllocation)            \
  F(MakePlanMany64)               \
  F(SetWorkArea)                  \
  F(SetStream)                    \
  F(ExecC2C)                      \
  F(ExecR2C)                      \
  F(ExecC2R)                      \
  F(ExecZ2Z)                      \
  F(ExecD2Z)                      \
  F(ExecZ2D)

struct FftFunctions {
#define ARGAND_DECLARE(name) decltype (&cufft##name)(name) = nullptr;
  ARGAND_CUFFT_FUNCTIONS(ARGAND_DECLARE)
#undef ARGAND_DECLARE
};

namespace {

using schema::Transform;

absl::Status Load(const Driver& driver, FftFunctions& functions) {
  Library library = Library::ForDriver(driver.version, "libcufft.so.12", "libcufft.so.11");
  ARGAND_RETURN_IF_ERROR(library.CheckOpen("cuFFT"));
#define ARGAND_BIND(name) library.Bind(functions.name, "cufft" #name);
  ARGAND_CUFFT_FUNCTIONS(ARGAND_BIND)
#undef ARGAND_BIND
  return library.status();
}

// cuFFT has no function that names a result.
absl::Status Check(cufftResult result, const char* call) {
  if (result == CUFFT_SUCCESS) return absl::OkStatus();
  const std::string message = absl::StrCat("cuFFT's ", call, " failed with code ", result);
  if (result == CUFFT_ALLOC_FAILED)
    return absl::ResourceExhaustedError(message + ": out of memory");
  if (result == CUFFT_INVALID_SIZE) return InvalidArgument(message, ": it lacks that size");
  // CUDA 12's header lacks this code.
  constexpr int kMissingDependency = 0x11;
  if (static_cast<int>(result) == kMissingDependency) {
    return absl::UnavailableError(message + ": it cannot load NVRTC or nvJitLink");
  }
  return absl::InternalError(message);
}

cufftType TypeOf(const schema::FftT& fft) {
  const bool single = fft.dtype == schema::DType::C64;
  if (fft.transform == Transform::Rfft) return single ? CUFFT_R2C : CUFFT_D2Z;
  if (fft.transform == Transform::Irfft) return single ? CUFFT_C2R : CUFFT_Z2D;
  return single ? CUFFT_C2C : CUFFT_Z2Z;
}

template <typename From, typename To, typename... Direction>
cufftResult Execute(cufftResult (*function)(cufftHandle, From*, To*, Direction...),
                    cufftHandle plan, std::span<void* const> operands, Direction... direction) {
  return function(plan, static_cast<From*>(operands[0]), static_cast<To*>(operands[1]),
                  direction...);
}

}  // namespace

FftPlans::Key FftPlans::KeyOf(const schema::FftT& fft) {
  return {TypeOf(fft), fft.lengths, fft.batch, fft.interleaved};
}

absl::Status FftPlans::Prepare(Context& context, CUstream stream, Workspaces& workspaces,
                               const schema::FftT& fft) {
  static FftFunctions functions;
  static const absl::Status loaded = Load(context.driver(), functions);
  ARGAND_RETURN_IF_ERROR(loaded);
  functions_ = &functions;
  if (plans_.contains(KeyOf(fft))) return absl::OkStatus();

  cufftHandle plan = 0;
  ARGAND_RETURN_IF_ERROR(Check(functions.Create(&plan), "Create"));
  plans_[KeyOf(fft)] = context.Own(new cufftHandle(plan), [](const cufftHandle* owned) {
    functions.Destroy(*owned);
    delete owned;
  });
  ARGAND_RETURN_IF_ERROR(Check(functions.SetAutoAllocation(plan, 0), "SetAutoAllocation"));
  // Without an embedding, cuFFT ignores the strides and takes the batches to be dense.
  std::vector<long long> lengths(fft.lengths.begin(), fft.lengths.end());
  long long* embedding = fft.interleaved ? lengths.data() : nullptr;
  const int64_t stride = fft.interleaved ? fft.batch : 1;
  size_t bytes = 0;
  ARGAND_RETURN_IF_ERROR(
      Check(functions.MakePlanMany64(plan, std::ssize(lengths), lengths.data(), embedding, stride,
                                     1, embedding, stride, 1, TypeOf(fft), fft.batch, &bytes),
            "MakePlanMany64"));
  ARGAND_RETURN_IF_ERROR(Check(functions.SetStream(plan, stream), "SetStream"));

  if (bytes > work_bytes_) {
    ARGAND_ASSIGN_OR_RETURN(work_area_, workspaces.Get(bytes));
    work_bytes_ = bytes;
  }
  if (work_area_ == nullptr) return absl::OkStatus();
  for (const auto& [key, known] : plans_) {
    ARGAND_RETURN_IF_ERROR(Check(functions.SetWorkArea(*known, work_area_.get()), "SetWorkArea"));
  }
  return absl::OkStatus();
}

absl::Status FftPlans::Submit(const schema::FftT& fft, std::span<void* const> operands) const {
  const cufftHandle plan = *plans_.at(KeyOf(fft));
  const int direction = fft.transform == Transform::Fft ? CUFFT_FORWARD : CUFFT_INVERSE;
  switch (TypeOf(fft)) {
    case CUFFT_C2C:
      return Check(Execute(functions_->ExecC2C, plan, operands, direction), "ExecC2C");
    case CUFFT_Z2Z:
      return Check(Execute(functions_->ExecZ2Z, plan, operands, direction), "ExecZ2Z");
    case CUFFT_R2C:
      return Check(Execute(functions_->ExecR2C, plan, operands), "ExecR2C");
    case CUFFT_D2Z:
      return Check(Execute(functions_->ExecD2Z, plan, operands), "ExecD2Z");
    case CUFFT_C2R:
      return Check(Execute(functions_->ExecC2R, plan, operands), "ExecC2R");
    case CUFFT_Z2D:
      return Check(Execute(functions_->ExecZ2D, plan, operands), "ExecZ2D");
  }
}

}  // namespace argand::cuda
