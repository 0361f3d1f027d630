// The three convolutions, the choice of their algorithms, and the rules for calling them.
#include <algorithm>
#include <optional>

#include "tests/gpusim/cudnn/arithmetic.h"

namespace argand::gpusim::cudnn {
namespace {

using library::Access;

struct Algorithm {
  int number;
  bool supported, deterministic;
  // False for one that passes every query, and then refuses to run.
  bool runs = true;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

// NVIDIA promises no algorithm for every problem. Here a dilated input's gradient has no
// deterministic one, and under GPUSIM_DNN=unsupported nothing has.
bool HasGoodAlgorithm(const Problem& problem) {
  const char* const setting = std::getenv("GPUSIM_DNN");
  if (setting != nullptr && std::string_view(setting) == "unsupported") return false;
  return problem.role != kInput || std::ranges::max(problem.sliding.dilations) == 1;
}

// In 16 bits only ungrouped problems have kernels for tensor cores, and those have no others.
std::optional<cudnnMathType_t> OnlyMathFor(const Problem& problem) {
  if (ElementBytes(problem.tensors[kInput]) != 2) return std::nullopt;
  return problem.sliding.groups > 1 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

// Best first. The unusable ones lead, so that a caller that takes the first is caught. The math
// types are not the descriptor's.
std::vector<Algorithm> AlgorithmsFor(const Problem& problem) {
  std::vector<Algorithm> algorithms = {{3, true, false}, {0, true, false}, {4, false, true}};
  if (problem.role == kOutput) algorithms = {{3, false, true}, {7, true, true, false}};
  if (problem.role == kInput) algorithms = {{0, true, false}, {2, false, true}};
  Algorithm good{1, HasGoodAlgorithm(problem), true};
  if (problem.tensors[kInput].type == CUDNN_DATA_FLOAT) {
    algorithms.push_back(good);
    algorithms.back().math = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  }
  good.math = OnlyMathFor(problem).value_or(CUDNN_DEFAULT_MATH);
  algorithms.push_back(good);
  return algorithms;
}

Algorithm FindAlgorithm(const Problem& problem, int number) {
  const cudnnMathType_t math = problem.sliding.math;
  if (math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION &&
      problem.tensors[kInput].type == CUDNN_DATA_FLOAT) {
    Violate(CUDNN_STATUS_BAD_PARAM, "ALLOW_CONVERSION would round f32 to f16");
  }
  for (const Algorithm& algorithm : AlgorithmsFor(problem)) {
    if (algorithm.number == number && algorithm.supported &&
        OnlyMathFor(problem).value_or(math) == math) {
      return algorithm;
    }
  }
  Refuse(CUDNN_STATUS_NOT_SUPPORTED);
}

// It differs between problems and math types, so that one that is sized for another is caught.
size_t WorkspaceBytes(const Problem& problem) {
  return (problem.sliding.math == CUDNN_DEFAULT_MATH ? 32 : 16) *
         ElementCount(problem.tensors[kWeight]);
}

Problem Pose(Role role, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
             cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t convolution) {
  Problem problem{role, {Find(x), Find(w), Find(y)}, Find(convolution)};
  const auto& [input, weight, output] = problem.tensors;
  const Sliding& sliding = problem.sliding;
  for (const Tensor& tensor : problem.tensors) {
    if (tensor.type == input.type && tensor.sizes.size() == sliding.strides.size() + 2) continue;
    Violate(CUDNN_STATUS_BAD_PARAM, "the descriptors differ in type or in their number of axes");
  }
  Tensor expected{input.type, {input.sizes[0], weight.sizes[0]}};
  for (size_t axis = 0; axis < sliding.strides.size(); ++axis) {
    const int64_t span = (weight.sizes[axis + 2] - 1) * sliding.dilations[axis] + 1;
    const int64_t room = input.sizes[axis + 2] + 2 * sliding.padding[axis] - span;
    expected.sizes.push_back(room < 0 ? 0 : room / sliding.strides[axis] + 1);
  }
  if (output != expected || input.sizes[1] != weight.sizes[1] * sliding.groups ||
      weight.sizes[0] % sliding.groups != 0) {
    Violate(CUDNN_STATUS_BAD_PARAM, "the tensors' sizes do not agree");
  }
  if (sliding.sums != (input.type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)) {
    Violate(CUDNN_STATUS_NOT_SUPPORTED, "sums are in double for doubles, and otherwise in float");
  }
  return problem;
}

bool IsCapturing(const Handle& handle) { return library::IsCapturing(handle.stream); }

template <typename Candidate>
void Rank(const Handle& handle, const Problem& problem, int wanted, int* count, Candidate* found) {
  if (IsCapturing(handle))
    Violate(CUDNN_STATUS_BAD_PARAM, "algorithms are chosen before a capture");
  const std::vector<Algorithm> algorithms = AlgorithmsFor(problem);
  // The list need not be whole: for the weight's gradient in 3-D it lacks the one good algorithm.
  const bool is_cut = problem.role == kWeight && problem.sliding.strides.size() == 3;
  *count = std::min<int>(wanted, is_cut ? 3 : algorithms.size());
  for (const auto& [number, supported, deterministic, runs, math] :
       std::span(algorithms).first(*count)) {
    *found++ = {.algo = static_cast<decltype(Candidate::algo)>(number),
                .status = supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                .time = -1,
                .memory = WorkspaceBytes(problem),
                .determinism = deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
                .mathType = math};
  }
}

size_t Measure(const Problem& problem, int algorithm) {
  FindAlgorithm(problem, algorithm);
  return WorkspaceBytes(problem);
}

struct Arguments {
  std::array<const void*, 3> tensors;
  const void* alpha;
  const void* beta;
  int algorithm;
  void* workspace;
  size_t workspace_bytes;
};

void CheckScalar(const Problem& problem, const void* scalar, double expected) {
  const bool is_double = problem.tensors[kInput].type == CUDNN_DATA_DOUBLE;
  if (scalar == nullptr || library::IsDeviceMemory(scalar) ||
      (is_double ? *static_cast<const double*>(scalar) : *static_cast<const float*>(scalar)) !=
          expected) {
    Violate(CUDNN_STATUS_BAD_PARAM, "the stand-in takes alpha = 1 and beta = 0, on the host, as ",
            is_double ? "doubles" : "floats");
  }
}

cudnnStatus_t Run(const char* routine, cudnnHandle_t name, const std::function<Problem()>& pose,
                  const Arguments& arguments) {
  return Call(routine, [&] {
    Handle& handle = Find(name);
    const Problem problem = pose();
    CheckScalar(problem, arguments.alpha, 1);
    CheckScalar(problem, arguments.beta, 0);
    const Algorithm algorithm = FindAlgorithm(problem, arguments.algorithm);
    if (!algorithm.runs) Refuse(CUDNN_STATUS_NOT_SUPPORTED);
    if (!algorithm.deterministic) {
      Violate(CUDNN_STATUS_BAD_PARAM, "algorithm ", arguments.algorithm, " is not deterministic");
    }
    if (arguments.workspace_bytes < WorkspaceBytes(problem)) {
      Violate(CUDNN_STATUS_BAD_PARAM, "the workspace needs ", WorkspaceBytes(problem), " bytes");
    }
    library::CheckWarm(handle.warm, problem, handle.stream, CUDNN_STATUS_BAD_PARAM);
    std::vector<Access> accesses;
    for (const char* what : {"the input", "the weight", "the output"}) {
      const size_t role = accesses.size();
      const Tensor& tensor = problem.tensors[role];
      accesses.push_back({what, role == problem.role ? Access::kWrite : Access::kRead,
                          arguments.tensors[role], 16,
                          ElementCount(tensor) * ElementBytes(tensor)});
    }
    accesses.push_back({"the workspace", Access::kScratch, arguments.workspace, 256,
                        static_cast<int64_t>(arguments.workspace_bytes)});
    library::Enqueue(handle.owner, handle.stream, routine, accesses,
                     [problem](std::span<std::byte* const> data) { Convolve(problem, data); });
  });
}

using TensorName = cudnnTensorDescriptor_t;
using FilterName = cudnnFilterDescriptor_t;
using SlidingName = cudnnConvolutionDescriptor_t;

}  // namespace

extern "C" {

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, TensorName x,
                                                     FilterName w, SlidingName sliding,
                                                     TensorName y, int wanted, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* found) {
  return Call(__func__,
              [&] { Rank(Find(handle), Pose(kOutput, x, w, y, sliding), wanted, count, found); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, FilterName w, TensorName y, SlidingName sliding, TensorName x, int wanted,
    int* count, cudnnConvolutionBwdDataAlgoPerf_t* found) {
  return Call(__func__,
              [&] { Rank(Find(handle), Pose(kInput, x, w, y, sliding), wanted, count, found); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, TensorName x, TensorName y, SlidingName sliding, FilterName w, int wanted,
    int* count, cudnnConvolutionBwdFilterAlgoPerf_t* found) {
  return Call(__func__,
              [&] { Rank(Find(handle), Pose(kWeight, x, w, y, sliding), wanted, count, found); });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, TensorName x, FilterName w,
                                                      SlidingName sliding, TensorName y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return Call(__func__, [&] { *bytes = Measure(Pose(kOutput, x, w, y, sliding), algorithm); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, FilterName w,
                                                           TensorName y, SlidingName sliding,
                                                           TensorName x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return Call(__func__, [&] { *bytes = Measure(Pose(kInput, x, w, y, sliding), algorithm); });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, TensorName x, TensorName y, SlidingName sliding, FilterName w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return Call(__func__, [&] { *bytes = Measure(Pose(kWeight, x, w, y, sliding), algorithm); });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, TensorName x,
                                      const void* x_data, FilterName w, const void* w_data,
                                      SlidingName sliding, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, TensorName y,
                                      void* y_data) {
  return Run(__func__, handle, [&] { return Pose(kOutput, x, w, y, sliding); },
             {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, FilterName w,
                                           const void* w_data, TensorName y, const void* y_data,
                                           SlidingName sliding,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta, TensorName x,
                                           void* x_data) {
  return Run(__func__, handle, [&] { return Pose(kInput, x, w, y, sliding); },
             {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, TensorName x,
                                             const void* x_data, TensorName y, const void* y_data,
                                             SlidingName sliding,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             FilterName w, void* w_data) {
  return Run(__func__, handle, [&] { return Pose(kWeight, x, w, y, sliding); },
             {{x_data, w_data, y_data}, alpha, beta, algorithm, workspace, bytes});
}

}  // extern "C"

}  // namespace argand::gpusim::cudnn
