#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <functional>

#include "tests/gpusim/driver/library.h"

namespace argand::gpusim::cublas {

struct Handle {
  library::Owner owner;
  CUstream stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool tf32 = false;
};

// The body of an exported function that takes a handle.
cublasStatus_t Call(const char* name, cublasHandle_t handle,
                    const std::function<void(Handle&)>& body);

}  // namespace argand::gpusim::cublas
