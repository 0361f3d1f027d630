// cuDNN's handles and descriptors.
#pragma once

#include <cudnn.h>

#include <map>
#include <set>

#include "tests/gpusim/driver/library.h"

namespace argand::gpusim::cudnn {

struct Tensor {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int64_t> sizes;

  auto operator<=>(const Tensor&) const = default;
};

struct Sliding {
  std::vector<int64_t> padding, strides, dilations;
  cudnnDataType_t sums = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  int groups = 1;

  auto operator<=>(const Sliding&) const = default;
};

enum Role { kInput, kWeight, kOutput };

struct Problem {
  // Which of the tensors is computed.
  Role role;
  std::array<Tensor, 3> tensors;
  Sliding sliding;

  auto operator<=>(const Problem&) const = default;
};

struct Handle {
  library::Owner owner;
  CUstream stream = nullptr;
  // Those that have run outside a capture.
  std::set<Problem> warm;
};

// What cuDNN's opaque pointer `name` stands for.
Handle& Find(cudnnHandle_t name);
Tensor& Find(cudnnTensorDescriptor_t name);
Tensor& Find(cudnnFilterDescriptor_t name);
Sliding& Find(cudnnConvolutionDescriptor_t name);

// The body of an exported function.
cudnnStatus_t Call(const char* name, const std::function<void()>& body);

}  // namespace argand::gpusim::cudnn
