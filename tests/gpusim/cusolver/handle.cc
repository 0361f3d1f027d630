// Handles, and the parameters of the generic API.
#include "tests/gpusim/cusolver/handle.h"

#include <variant>

#include "tests/gpusim/driver/registry.h"

namespace argand::gpusim::cusolver {
namespace {

auto& Handles() {
  static auto& all =
      *new library::Registry<cusolverDnHandle_t, Handle, CUSOLVER_STATUS_NOT_INITIALIZED>;
  return all;
}

auto& Parameters() {
  static auto& all = *new library::Registry<cusolverDnParams_t, std::monostate, kInvalid>;
  return all;
}

cusolverStatus_t Guard(const char* name, const std::function<void()>& body) {
  return static_cast<cusolverStatus_t>(library::Call(name, CUSOLVER_STATUS_INTERNAL_ERROR, body));
}

}  // namespace

cusolverStatus_t Call(const char* name, cusolverDnHandle_t handle,
                      const std::function<void(Handle&)>& body) {
  return Guard(name, [&] { body(Handles().Find(handle)); });
}

void CheckParameters(cusolverDnParams_t parameters) { Parameters().Find(parameters); }

extern "C" {

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return Guard(__func__, [&] { Handles().Create(handle, {library::CreateHandle()}); });
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return Call(__func__, handle, [&](Handle& state) {
    library::DestroyHandle(state.owner);
    Handles().Destroy(handle);
  });
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return Call(__func__, handle, [&](Handle& state) { state.stream = stream; });
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* parameters) {
  return Guard(__func__, [&] { Parameters().Create(parameters); });
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t parameters) {
  return Guard(__func__, [&] { Parameters().Destroy(parameters); });
}

}  // extern "C"

}  // namespace argand::gpusim::cusolver
