// Fourier transforms by cuFFT, which is loaded when the first step needs it.
#pragma once

#include <map>
#include <span>
#include <tuple>

#include "runtime/artifact/schema_generated.h"
#include "runtime/cuda/context.h"

namespace argand::cuda {

struct FftFunctions;

// The plans of one stream, and the work area that they take turns in. Transforms that may overlap
// each need their own. Everything here needs a Context::Scope.
class FftPlans {
 public:
  // All of these come before the first capture, which they would break.
  absl::Status Prepare(Context& context, CUstream stream, Workspaces& workspaces,
                       const schema::FftT& fft);
  absl::Status Submit(const schema::FftT& fft, std::span<void* const> operands) const;

 private:
  // cuFFT's type of transform, the lengths, the batch and whether that is interleaved.
  using Key = std::tuple<int, std::vector<int64_t>, int64_t, bool>;
  static Key KeyOf(const schema::FftT& fft);

  const FftFunctions* functions_ = nullptr;
  Memory work_area_;
  size_t work_bytes_ = 0;
  std::map<Key, Owned<int*>> plans_;
};

}  // namespace argand::cuda
