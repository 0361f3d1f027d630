// Plans, their settings and their execution.
#include <algorithm>
#include <map>
#include <optional>

#include "tests/gpusim/cufft/transform.h"

namespace argand::gpusim::cufft {
namespace {

using library::Access;

struct Plan {
  library::Owner owner;
  bool allocates = true;
  std::optional<Transform> transform;
  CUstream stream = nullptr;
  void* work_area = nullptr;
  int64_t work_bytes = 0;
  // The directions that have run outside a capture.
  std::set<int> warm;
};

std::map<cufftHandle, Plan>& Plans() {
  static auto& plans = *new std::map<cufftHandle, Plan>;
  return plans;
}

cufftResult Call(const char* name, cufftHandle handle, const std::function<void(Plan&)>& body,
                 cufftResult failure = CUFFT_EXEC_FAILED) {
  return static_cast<cufftResult>(library::Call(name, failure, [&] {
    if (!Plans().contains(handle))
      Violate(CUFFT_INVALID_PLAN, "the plan was destroyed, or never made");
    body(Plans().at(handle));
  }));
}

Layout LayoutOf(std::vector<int64_t> sizes, bool real, bool halved, const long long* embedding,
                int64_t stride, int64_t distance) {
  if (halved) sizes.back() = sizes.back() / 2 + 1;
  Layout layout{sizes, real, 1, 0};
  layout.distance = layout.count();
  if (embedding == nullptr) return layout;
  if (!std::equal(sizes.begin() + 1, sizes.end(), embedding + 1) || stride < 1 || distance < 1) {
    Violate(CUFFT_INVALID_VALUE, "the stand-in takes only unpadded rows, and positive strides");
  }
  return {sizes, real, stride, distance};
}

cufftResult Execute(const char* name, cufftHandle handle, cufftType type, void* input, void* output,
                    int direction) {
  return Call(name, handle, [&](Plan& plan) {
    if (!plan.transform || plan.transform->type != type) {
      Violate(CUFFT_INVALID_PLAN, "the plan is not for this type of transform");
    }
    if (std::abs(direction) != 1) Violate(CUFFT_INVALID_VALUE, "there is no direction ", direction);
    if (plan.work_bytes > 0 && plan.work_area == nullptr) {
      Violate(CUFFT_NO_WORKSPACE, "the plan has no work area");
    }
    library::CheckWarm(plan.warm, direction, plan.stream, CUFFT_EXEC_FAILED);
    const Transform& transform = *plan.transform;
    const bool strided_real = transform.input.real && transform.input.stride > 1;
    const Access::Mode mode =
        transform.output.real || strided_real ? Access::kConsume : Access::kRead;
    library::Enqueue(
        plan.owner, plan.stream, name,
        {AccessOf(transform, transform.input, "the input", mode, input),
         AccessOf(transform, transform.output, "the output", Access::kWrite, output),
         {"the work area", Access::kScratch, plan.work_area, 256, plan.work_bytes}},
        [=](std::span<std::byte* const> data) { Compute(transform, direction, data[0], data[1]); });
  });
}

}  // namespace

extern "C" {

cufftResult cufftCreate(cufftHandle* handle) {
  return static_cast<cufftResult>(library::Call("cufftCreate", CUFFT_SETUP_FAILED, [&] {
    static cufftHandle last_handle = 0;
    const library::Owner owner = library::CreateHandle();
    Plans()[*handle = ++last_handle] = {owner};
  }));
}

cufftResult cufftDestroy(cufftHandle plan) {
  return Call("cufftDestroy", plan, [&](Plan& state) {
    library::DestroyHandle(state.owner);
    Plans().erase(plan);
  });
}

cufftResult cufftSetAutoAllocation(cufftHandle plan, int autoAllocate) {
  return Call("cufftSetAutoAllocation", plan,
              [&](Plan& state) { state.allocates = autoAllocate != 0; });
}

cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long* n, long long* inembed,
                                long long istride, long long idist, long long* onembed,
                                long long ostride, long long odist, cufftType type, long long batch,
                                size_t* workSize) {
  const auto make = [&](Plan& state) {
    // Planning allocates, so it is forbidden wherever making a handle is.
    library::CreateHandle();
    if (state.transform) Violate(CUFFT_INVALID_PLAN, "a handle is planned only once");
    if (state.allocates) {
      Violate(CUFFT_INVALID_VALUE, "cufftSetAutoAllocation(0) must come before planning");
    }
    if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(n, n + rank) < 1) {
      Violate(CUFFT_INVALID_SIZE, "the rank is 1 to 3, and the sizes and the batch are positive");
    }
    if ((inembed == nullptr || onembed == nullptr) && (istride != 1 || ostride != 1)) {
      Violate(CUFFT_INVALID_VALUE, "without both embeddings the strides would be ignored");
    }
    if (inembed == nullptr || onembed == nullptr) inembed = onembed = nullptr;
    const std::vector<int64_t> lengths(n, n + rank);
    const bool from_real = type == CUFFT_R2C || type == CUFFT_D2Z;
    const bool to_real = type == CUFFT_C2R || type == CUFFT_Z2D;
    state.transform = {type, lengths, batch,
                       LayoutOf(lengths, from_real, to_real, inembed, istride, idist),
                       LayoutOf(lengths, to_real, from_real, onembed, ostride, odist)};
    // cuFFT's shortest need none. The others get some, so that sharing an area wrongly shows.
    constexpr int64_t kLongestWithoutArea = 4;
    const bool is_short = rank == 1 && n[0] <= kLongestWithoutArea;
    *workSize = state.work_bytes = is_short ? 0 : 8 * state.transform->input.count();
  };
  return Call("cufftMakePlanMany64", plan, make, CUFFT_INTERNAL_ERROR);
}

cufftResult cufftSetWorkArea(cufftHandle plan, void* workArea) {
  return Call("cufftSetWorkArea", plan, [&](Plan& state) { state.work_area = workArea; });
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return Call("cufftSetStream", plan, [&](Plan& state) { state.stream = stream; });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata,
                         int direction) {
  return Execute("cufftExecC2C", plan, CUFFT_C2C, idata, odata, direction);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleComplex* odata,
                         int direction) {
  return Execute("cufftExecZ2Z", plan, CUFFT_Z2Z, idata, odata, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal* idata, cufftComplex* odata) {
  return Execute("cufftExecR2C", plan, CUFFT_R2C, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* idata, cufftDoubleComplex* odata) {
  return Execute("cufftExecD2Z", plan, CUFFT_D2Z, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* idata, cufftReal* odata) {
  return Execute("cufftExecC2R", plan, CUFFT_C2R, idata, odata, CUFFT_INVERSE);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleReal* odata) {
  return Execute("cufftExecZ2D", plan, CUFFT_Z2D, idata, odata, CUFFT_INVERSE);
}

}  // extern "C"

}  // namespace argand::gpusim::cufft
