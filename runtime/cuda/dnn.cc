#include "runtime/cuda/dnn.h"

#include <cudnn.h>

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "runtime/library.h"
#include "support/array.h"
#include "support/status.h"

namespace argand::cuda {
namespace {

#define ARGAND_DNN_FUNCTIONS(X)                \
  X(ConvolutionBackwardData)                   \
  X(ConvolutionBackwardFilter)                 \
  X(ConvolutionForward)                        \
  X(Create)                                    \
  X(CreateConvolutionDescriptor)               \
  X(CreateFilterDescriptor)                    \
  X(CreateTensorDescriptor)                    \
  X(Destroy)                                   \
  X(DestroyConvolutionDescriptor)              \
  X(DestroyFilterDescriptor)                   \
  X(DestroyTensorDescriptor)                   \
  X(GetConvolutionBackwardDataAlgorithm_v7)    \
  X(GetConvolutionBackwardDataWorkspaceSize)   \
  X(GetConvolutionBackwardFilterAlgorithm_v7)  \
  X(GetConvolutionBackwardFilterWorkspaceSize) \
  X(GetConvolutionForwardAlgorithm_v7)         \
  X(GetConvolutionForwardWorkspaceSize)        \
  X(GetErrorString)                            \
  X(SetConvolutionGroupCount)                  \
  X(SetConvolutionMathType)                    \
  X(SetConvolutionNdDescriptor)                \
  X(SetFilterNdDescriptor)                     \
  X(SetStream)                                 \
  X(SetTensorNdDescriptor)

#define ARGAND_DNN_CALL(name, ...) dnn_.Check(dnn_.name(__VA_ARGS__), "cudnn" #name)

struct Functions {
  absl::Status Load() {
    Library library = Library::OfToolkit({"libcudnn.so.9"});
    ARGAND_RETURN_IF_ERROR(library.CheckOpen("cuDNN"));
#define ARGAND_BIND(name) library.Bind(name, "cudnn" #name);
    ARGAND_DNN_FUNCTIONS(ARGAND_BIND)
#undef ARGAND_BIND
    return library.status();
  }

  absl::Status Check(cudnnStatus_t status, const char* call) const {
    if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
    // Codes have their category in the thousands.
    const bool is_unsupported = status / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED;
    return {is_unsupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
            absl::StrCat(call, " failed with ", GetErrorString(status))};
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses): the name is being declared.
#define ARGAND_DECLARE(name) decltype(&cudnn##name) name = nullptr;
  ARGAND_DNN_FUNCTIONS(ARGAND_DECLARE)
#undef ARGAND_DECLARE
};

// cuDNN ranks pairs of an algorithm and a math type, each with a workspace of its own.
struct Algorithm {
  int number;
  cudnnMathType_t math;
  size_t workspace_bytes;
};

struct Plan {
  Owned<cudnnTensorDescriptor_t> input, output;
  Owned<cudnnFilterDescriptor_t> weight;
  Owned<cudnnConvolutionDescriptor_t> sliding;
  int algorithm = -1;
};

cudnnDataType_t TypeOf(schema::DType dtype) {
  if (dtype == schema::DType::F16) return CUDNN_DATA_HALF;
  if (dtype == schema::DType::BF16) return CUDNN_DATA_BFLOAT16;
  return dtype == schema::DType::F32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

// By default cuDNN rounds f32 to TF32.
cudnnMathType_t MathOf(const schema::ConvolutionT& c) {
  if (c.dtype < schema::DType::F32) return CUDNN_TENSOR_OP_MATH;
  return c.dtype == schema::DType::F32 && !c.tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

// The math type to run a candidate with: its own, unless that would round f32 more than is allowed.
// ALLOW_CONVERSION rounds it to f16.
cudnnMathType_t Permitted(cudnnMathType_t offered, const schema::ConvolutionT& c) {
  const bool may_round = c.tf32 && offered != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  return c.dtype != schema::DType::F32 || may_round || offered == CUDNN_FMA_MATH ? offered
                                                                                 : MathOf(c);
}

// cuDNN needs two spatial axes, so a single one gets a neighbour before it, with the number `unit`.
std::vector<int> AsInts(const Shape& numbers, const schema::ConvolutionT& convolution, int unit) {
  std::vector<int> ints(numbers.begin(), numbers.end());
  if (convolution.strides.size() == 1) ints.insert(ints.end() - 1, unit);
  return ints;
}

class LoadedDnn final : public Dnn {
 public:
  LoadedDnn(const Functions& functions, Context& context, CUstream stream, Workspaces& workspaces)
      : dnn_(functions), context_(context), stream_(stream), workspaces_(workspaces) {}

  absl::Status Open() {
    ARGAND_RETURN_IF_ERROR(Make(handle_, dnn_.Create, dnn_.Destroy));
    return ARGAND_DNN_CALL(SetStream, handle_.get(), stream_);
  }

  absl::Status Prepare(const schema::ConvolutionT& convolution) override {
    Plan& plan = plans_[&convolution];
    ARGAND_RETURN_IF_ERROR(Describe(convolution, plan));
    ARGAND_ASSIGN_OR_RETURN(const std::vector<Algorithm> algorithms,
                            ListAlgorithms(convolution, plan));
    // One that the heuristics offer may still refuse to run, or want more memory than there is.
    absl::Status status =
        absl::UnimplementedError("cuDNN has no deterministic algorithm for a convolution");
    for (const Algorithm& algorithm : algorithms) {
      plan.algorithm = algorithm.number;
      ARGAND_RETURN_IF_ERROR(SetMath(plan, algorithm.math));
      if (const absl::Status grown = GrowWorkspace(algorithm.workspace_bytes); !grown.ok()) {
        status = absl::UnimplementedError(grown.message());
        continue;
      }
      status = WarmUp(convolution);
      if (status.ok()) break;
    }
    return status;
  }

  absl::Status Submit(const schema::ConvolutionT& convolution,
                      std::span<void* const> operands) const override {
    static constexpr double kDoubles[] = {1, 0};
    static constexpr float kFloats[] = {1, 0};
    const auto scalar = [&](int which) -> const void* {
      if (convolution.dtype == schema::DType::F64) return &kDoubles[which];
      return &kFloats[which];
    };
    const Plan& plan = plans_.at(&convolution);
    void* const x = operands[0];
    void* const w = operands[1];
    void* const y = operands[2];
    if (convolution.role == schema::ConvolutionRole::Output) {
      return ARGAND_DNN_CALL(ConvolutionForward, handle_.get(), scalar(0), plan.input.get(), x,
                             plan.weight.get(), w, plan.sliding.get(),
                             static_cast<cudnnConvolutionFwdAlgo_t>(plan.algorithm),
                             workspace_.get(), workspace_bytes_, scalar(1), plan.output.get(), y);
    }
    if (convolution.role == schema::ConvolutionRole::Input) {
      return ARGAND_DNN_CALL(ConvolutionBackwardData, handle_.get(), scalar(0), plan.weight.get(),
                             w, plan.output.get(), y, plan.sliding.get(),
                             static_cast<cudnnConvolutionBwdDataAlgo_t>(plan.algorithm),
                             workspace_.get(), workspace_bytes_, scalar(1), plan.input.get(), x);
    }
    return ARGAND_DNN_CALL(ConvolutionBackwardFilter, handle_.get(), scalar(0), plan.input.get(), x,
                           plan.output.get(), y, plan.sliding.get(),
                           static_cast<cudnnConvolutionBwdFilterAlgo_t>(plan.algorithm),
                           workspace_.get(), workspace_bytes_, scalar(1), plan.weight.get(), w);
  }

 private:
  template <typename Object>
  absl::Status Make(std::shared_ptr<Object>& owner, cudnnStatus_t (*create)(Object**),
                    cudnnStatus_t (*destroy)(Object*)) {
    Object* object = nullptr;
    ARGAND_RETURN_IF_ERROR(dnn_.Check(create(&object), "creating an object of cuDNN's"));
    owner = context_.Own(object, destroy);
    return absl::OkStatus();
  }

  absl::Status DescribeTensor(const schema::ConvolutionT& convolution, const Shape& shape,
                              Owned<cudnnTensorDescriptor_t>& tensor) {
    ARGAND_RETURN_IF_ERROR(Make(tensor, dnn_.CreateTensorDescriptor, dnn_.DestroyTensorDescriptor));
    const std::vector<int> sizes = AsInts(shape, convolution, 1);
    std::vector<int> strides(sizes.size(), 1);
    for (size_t axis = sizes.size() - 1; axis > 0; --axis) {
      strides[axis - 1] = strides[axis] * sizes[axis];
    }
    return ARGAND_DNN_CALL(SetTensorNdDescriptor, tensor.get(), TypeOf(convolution.dtype),
                           sizes.size(), sizes.data(), strides.data());
  }

  absl::Status Describe(const schema::ConvolutionT& c, Plan& plan) {
    for (const Shape* shape : {&c.input, &c.weight, &c.output}) {
      if (ElementCount(*shape) <= INT_MAX) continue;
      return absl::UnimplementedError(absl::StrCat("cuDNN takes up to ", INT_MAX,
                                                   " elements, but a convolution has ",
                                                   TypeName(static_cast<DType>(c.dtype), *shape)));
    }
    ARGAND_RETURN_IF_ERROR(DescribeTensor(c, c.input, plan.input));
    ARGAND_RETURN_IF_ERROR(DescribeTensor(c, c.output, plan.output));
    ARGAND_RETURN_IF_ERROR(
        Make(plan.weight, dnn_.CreateFilterDescriptor, dnn_.DestroyFilterDescriptor));
    const std::vector<int> weight = AsInts(c.weight, c, 1);
    ARGAND_RETURN_IF_ERROR(ARGAND_DNN_CALL(SetFilterNdDescriptor, plan.weight.get(),
                                           TypeOf(c.dtype), CUDNN_TENSOR_NCHW, weight.size(),
                                           weight.data()));
    ARGAND_RETURN_IF_ERROR(
        Make(plan.sliding, dnn_.CreateConvolutionDescriptor, dnn_.DestroyConvolutionDescriptor));
    ARGAND_RETURN_IF_ERROR(
        ARGAND_DNN_CALL(SetConvolutionNdDescriptor, plan.sliding.get(), weight.size() - 2,
                        AsInts(c.padding, c, 0).data(), AsInts(c.strides, c, 1).data(),
                        AsInts(c.dilations, c, 1).data(), CUDNN_CROSS_CORRELATION,
                        TypeOf(std::max(c.dtype, schema::DType::F32))));
    ARGAND_RETURN_IF_ERROR(ARGAND_DNN_CALL(SetConvolutionGroupCount, plan.sliding.get(), c.groups));
    return SetMath(plan, MathOf(c));
  }

  absl::Status SetMath(const Plan& plan, cudnnMathType_t math) const {
    return ARGAND_DNN_CALL(SetConvolutionMathType, plan.sliding.get(), math);
  }

  absl::StatusOr<std::vector<Algorithm>> ListAlgorithms(const schema::ConvolutionT& c,
                                                        const Plan& plan) const {
    if (c.role == schema::ConvolutionRole::Output) {
      return List<cudnnConvolutionFwdAlgoPerf_t>(
          c, plan, dnn_.GetConvolutionForwardAlgorithm_v7, dnn_.GetConvolutionForwardWorkspaceSize,
          plan.input.get(), plan.weight.get(), plan.sliding.get(), plan.output.get());
    }
    if (c.role == schema::ConvolutionRole::Input) {
      return List<cudnnConvolutionBwdDataAlgoPerf_t>(
          c, plan, dnn_.GetConvolutionBackwardDataAlgorithm_v7,
          dnn_.GetConvolutionBackwardDataWorkspaceSize, plan.weight.get(), plan.output.get(),
          plan.sliding.get(), plan.input.get());
    }
    return List<cudnnConvolutionBwdFilterAlgoPerf_t>(
        c, plan, dnn_.GetConvolutionBackwardFilterAlgorithm_v7,
        dnn_.GetConvolutionBackwardFilterWorkspaceSize, plan.input.get(), plan.output.get(),
        plan.sliding.get(), plan.weight.get());
  }

  // The deterministic algorithms: those with a modest workspace, best first, and then the others,
  // least first. The ranking is by cuDNN's heuristics: timing would choose differently on each run.
  template <typename Candidate, typename Rank, typename Measure, typename... Descriptors>
  absl::StatusOr<std::vector<Algorithm>> List(const schema::ConvolutionT& c, const Plan& plan,
                                              Rank rank, Measure measure,
                                              Descriptors... descriptors) const {
    constexpr size_t kModestBytes = size_t{256} << 20;
    std::array<Candidate, 32> ranked{};
    int count = 0;
    ARGAND_RETURN_IF_ERROR(
        dnn_.Check(rank(handle_.get(), descriptors..., ranked.size() - 1, &count, ranked.data()),
                   "ranking cuDNN's algorithms"));
    // The heuristics need not list all that works. Number 1 is deterministic in each role.
    ranked[count++] = {.algo = static_cast<decltype(Candidate::algo)>(1),
                       .status = CUDNN_STATUS_SUCCESS,
                       .determinism = CUDNN_DETERMINISTIC,
                       .mathType = MathOf(c)};
    std::vector<Algorithm> algorithms;
    std::set<std::pair<int, cudnnMathType_t>> seen;
    for (const Candidate& candidate : std::span(ranked).first(count)) {
      const cudnnMathType_t math = Permitted(candidate.mathType, c);
      if (candidate.status != CUDNN_STATUS_SUCCESS ||
          candidate.determinism != CUDNN_DETERMINISTIC ||
          !seen.emplace(candidate.algo, math).second) {
        continue;
      }
      ARGAND_RETURN_IF_ERROR(SetMath(plan, math));
      size_t bytes = 0;
      if (measure(handle_.get(), descriptors..., candidate.algo, &bytes) != CUDNN_STATUS_SUCCESS)
        continue;
      const auto later = std::ranges::find_if(algorithms, [&](const Algorithm& known) {
        return known.workspace_bytes > std::max(bytes, kModestBytes);
      });
      algorithms.insert(later, {candidate.algo, math, bytes});
    }
    return algorithms;
  }

  // Keeps the old one after a failure, since earlier convolutions need it.
  absl::Status GrowWorkspace(size_t bytes) {
    if (bytes <= workspace_bytes_) return absl::OkStatus();
    ARGAND_ASSIGN_OR_RETURN(workspace_, workspaces_.Get(bytes));
    workspace_bytes_ = bytes;
    return absl::OkStatus();
  }

  // A first call may load code and allocate. It runs on zeros, apart from the user's tensors.
  absl::Status WarmUp(const schema::ConvolutionT& c) {
    const Driver& driver = context_.driver();
    std::vector<Memory> tensors;
    std::vector<void*> operands;
    for (const Shape* shape : {&c.input, &c.weight, &c.output}) {
      const int64_t bytes = ElementCount(*shape) * ByteSize(static_cast<DType>(c.dtype));
      ARGAND_ASSIGN_OR_RETURN(tensors.emplace_back(), context_.Allocate(bytes));
      operands.push_back(tensors.back().get());
      ARGAND_RETURN_IF_ERROR(ARGAND_CUDA_CALL(driver, MemsetD8Async,
                                              reinterpret_cast<CUdeviceptr>(operands.back()), 0,
                                              bytes, stream_));
    }
    absl::Status status = Submit(c, operands);
    status.Update(ARGAND_CUDA_CALL(driver, StreamSynchronize, stream_));
    return status;
  }

  const Functions& dnn_;
  Context& context_;
  CUstream stream_;
  Workspaces& workspaces_;
  Memory workspace_;
  size_t workspace_bytes_ = 0;
  Owned<cudnnHandle_t> handle_;
  std::map<const schema::ConvolutionT*, Plan> plans_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Dnn>> Dnn::Create(Context& context, CUstream stream,
                                                 Workspaces& workspaces) {
  static Functions functions;
  static const absl::Status loaded = functions.Load();
  ARGAND_RETURN_IF_ERROR(loaded);
  auto dnn = std::make_unique<LoadedDnn>(functions, context, stream, workspaces);
  ARGAND_RETURN_IF_ERROR(dnn->Open());
  return dnn;
}

}  // namespace argand::cuda
