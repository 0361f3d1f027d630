#include "runtime/cuda/node.h"

#include "runtime/cuda/communicator.h"
#include "runtime/cuda/module.h"
#include "support/dtype.h"
#include "support/status.h"

namespace argand::cuda {
namespace {

using schema::Work;

// Libraries choose their kernels by alignment too, so an operand's stand-in has the same.
constexpr int64_t kAlignment = 256;

int64_t RoomFor(const schema::Operand& operand) {
  return (operand.bytes() / kAlignment + 2) * kAlignment;
}

}  // namespace

absl::Status LoadedNode::Prepare() {
  const schema::WorkUnion& work = description_.work;
  switch (work.type) {
    case Work::CudaKernel:
      return PrepareKernel(*work.AsCudaKernel());
    case Work::Convolution:
      return PrepareConvolution(*work.AsConvolution());
    case Work::Fft:
      return lane_.fft_plans.Prepare(context_, lane_.stream, *lane_.workspaces, *work.AsFft());
    case Work::FusedGemm:
      return PrepareFused(*work.AsFusedGemm());
    case Work::Gemm:
    case Work::GemmGroup:
    case Work::Gemv:
      return PrepareBlas();
    case Work::Collective:
      return absl::OkStatus();
    case Work::NONE:
    case Work::CpuKernel:
      break;
  }
  return absl::InternalError("it holds no work for a GPU");
}

absl::Status LoadedNode::Submit() {
  const schema::WorkUnion& work = description_.work;
  void* table = table_.get();
  switch (work.type) {
    case Work::CudaKernel:
      return Launch(*work.AsCudaKernel(), table ? std::span(&table, 1) : std::span(operands_));
    case Work::Convolution:
      if (function_ != nullptr) return Launch(*work.AsConvolution()->direct, operands_);
      return lane_.dnn->Submit(*work.AsConvolution(), operands_);
    case Work::Fft:
      return lane_.fft_plans.Submit(*work.AsFft(), operands_);
    case Work::FusedGemm:
      return fused_ ? fused_->Submit(operands_, lane_.stream) : SubmitUnfused(*work.AsFusedGemm());
    case Work::Gemm:
      return lane_.blas->Submit(*work.AsGemm(), operands_);
    case Work::GemmGroup:
      return lane_.blas->Submit(*work.AsGemmGroup(), {static_cast<void**>(table), table_size_});
    case Work::Gemv:
      return lane_.blas->Submit(*work.AsGemv(), operands_);
    case Work::Collective:
      // It works in place, so a lone rank has nothing to do.
      if (context_.communicator() == nullptr) return absl::OkStatus();
      return context_.communicator()->Submit(description_, operands_[0], lane_.stream);
    case Work::NONE:
    case Work::CpuKernel:
      break;
  }
  return absl::InternalError("it holds no work for a GPU");
}

absl::Status LoadedNode::PrepareBlas() {
  if (lane_.blas) return absl::OkStatus();
  ARGAND_ASSIGN_OR_RETURN(lane_.blas, Blas::Create(context_, lane_.stream, *lane_.workspaces));
  return absl::OkStatus();
}

absl::Status LoadedNode::PrepareKernel(const schema::CudaKernelT& kernel) {
  if (module_ == nullptr) return InvalidArgument("the artifact has kernels but no code");
  ARGAND_ASSIGN_OR_RETURN(function_, FindKernel(context_.driver(), module_, kernel));
  return absl::OkStatus();
}

absl::Status LoadedNode::PrepareConvolution(const schema::ConvolutionT& call) {
  if (lane_.dnn == nullptr) {
    ARGAND_ASSIGN_OR_RETURN(lane_.dnn, Dnn::Create(context_, lane_.stream, *lane_.workspaces));
  }
  const absl::Status status = lane_.dnn->Prepare(call);
  return absl::IsUnimplemented(status) && call.direct ? PrepareKernel(*call.direct) : status;
}

absl::Status LoadedNode::PrepareFused(const schema::FusedGemmT& call) {
  ARGAND_RETURN_IF_ERROR(PrepareBlas());
  auto planned = FusedProduct::Plan(context_, description_, lane_.blas->workspace());
  if (absl::IsUnimplemented(planned.status())) return PrepareUnfused(call);
  ARGAND_ASSIGN_OR_RETURN(fused_, std::move(planned));
  return absl::OkStatus();
}

absl::Status LoadedNode::PrepareUnfused(const schema::FusedGemmT& call) {
  const schema::GemmT& g = *call.gemm;
  fused_.reset();
  ARGAND_ASSIGN_OR_RETURN(
      product_, context_.Allocate(g.batch * g.m * g.n * ByteSize(static_cast<DType>(g.dtype))));
  return PrepareKernel(*call.finisher);
}

absl::Status LoadedNode::SubmitUnfused(const schema::FusedGemmT& call) {
  ARGAND_RETURN_IF_ERROR(
      lane_.blas->Submit(*call.gemm, std::array{operands_[0], operands_[1], product_.get()}));
  std::vector<void*> arguments;
  arguments.reserve(call.finisher_parameters.size());
  for (const uint8_t place : call.finisher_parameters) {
    arguments.push_back(place == 0 ? product_.get() : operands_[place]);
  }
  return Launch(*call.finisher, arguments);
}

absl::Status LoadedNode::Launch(const schema::CudaKernelT& kernel, std::span<void*> arguments) {
  if (kernel.blocks == 0) return absl::OkStatus();
  std::vector<void*> parameters;
  parameters.reserve(arguments.size());
  for (void*& argument : arguments) parameters.push_back(static_cast<void*>(&argument));
  return ARGAND_CUDA_CALL(context_.driver(), LaunchKernel, function_, kernel.blocks, 1, 1,
                          kernel.threads, 1, 1, /*sharedMemBytes=*/0, lane_.stream,
                          parameters.data(), /*extra=*/nullptr);
}

std::vector<void*> LoadedNode::Table() const {
  if (const auto* group = description_.work.AsGemmGroup()) return Blas::TableFor(*group, operands_);
  const auto* kernel = description_.work.AsCudaKernel();
  return kernel != nullptr && kernel->operand_table ? operands_ : std::vector<void*>();
}

absl::Status LoadedNode::Bind(std::span<void* const> operands, Uploader& uploader) {
  operands_.assign(operands.begin(), operands.end());
  if (description_.work.type == Work::Collective) return DefinePadding();
  const std::vector<void*> table = Table();
  if (table.empty()) return absl::OkStatus();
  if (table_ == nullptr) {
    table_size_ = table.size();
    ARGAND_ASSIGN_OR_RETURN(table_, context_.Allocate(table_size_ * sizeof(void*)));
  }
  return uploader.Upload(table_.get(), std::as_bytes(std::span(table)));
}

absl::Status LoadedNode::DefinePadding() {
  const schema::Operand& bucket = description_.operands[0];
  if (context_.communicator() == nullptr || bucket.space() != schema::Space::Arena) {
    return absl::OkStatus();
  }
  return ARGAND_CUDA_CALL(context_.driver(), MemsetD8Async, AddressOf(operands_[0]), 0,
                          bucket.bytes(), context_.queue());
}

int64_t LoadedNode::BytesToWarmUp() const {
  // cuDNN's first run is part of choosing its algorithm, and NCCL's is the communicator's.
  const Work type = description_.work.type;
  if (type == Work::CudaKernel || type == Work::Convolution || type == Work::Collective) return 0;
  int64_t bytes = 0;
  for (const schema::Operand& operand : description_.operands) bytes += RoomFor(operand);
  return bytes;
}

absl::Status LoadedNode::WarmUp(void* scratch, Uploader& uploader) {
  const Driver& driver = context_.driver();
  std::vector<void*> operands;
  auto* next = static_cast<std::byte*>(scratch);
  for (const schema::Operand& operand : description_.operands) {
    operands.push_back(next + operand.offset() % kAlignment);
    next += RoomFor(operand);
  }
  ARGAND_RETURN_IF_ERROR(Bind(operands, uploader));
  ARGAND_RETURN_IF_ERROR(ARGAND_CUDA_CALL(driver, MemsetD8Async, AddressOf(scratch), 0,
                                          BytesToWarmUp(), context_.queue()));
  ARGAND_RETURN_IF_ERROR(context_.Synchronize());
  absl::Status status = Submit();
  // An algorithm that the heuristic offered may still refuse to run.
  if (fused_ && absl::IsUnimplemented(status)) {
    ARGAND_RETURN_IF_ERROR(PrepareUnfused(*description_.work.AsFusedGemm()));
    status = Submit();
  }
  status.Update(ARGAND_CUDA_CALL(driver, StreamSynchronize, lane_.stream));
  return status;
}

}  // namespace argand::cuda
