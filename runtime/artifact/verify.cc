#include "runtime/artifact/verify.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "runtime/artifact/checks.h"
#include "runtime/artifact/signature.h"
#include "runtime/artifact/verify_convolution.h"
#include "runtime/artifact/verify_formulas.h"
#include "runtime/artifact/verify_products.h"
#include "support/dtype.h"
#include "support/limits.h"
#include "support/status.h"

namespace argand {
namespace {

constexpr size_t kMaxCudaParameters = 4096 / sizeof(uint64_t);
constexpr uint32_t kMaxCudaThreads = 1024;
constexpr uint32_t kMaxCudaBlocks = INT32_MAX;
constexpr int64_t kMaxCpuTasks = INT32_MAX;
constexpr int64_t kMaxScratchBytes = int64_t{1} << 40;

static_assert(static_cast<size_t>(schema::DType::MAX) + 1 == kAllDTypes.size());

DType TypeOf(const schema::NamedBufferT& buffer) { return static_cast<DType>(buffer.dtype); }

int64_t BytesOf(const schema::NamedBufferT& buffer) {
  return ElementCount(buffer.shape) * ByteSize(TypeOf(buffer));
}

absl::Status VerifyBuffer(const schema::NamedBufferT& buffer) {
  ARGAND_RETURN_IF_ERROR(CheckKnown("role", buffer.role));
  ARGAND_RETURN_IF_ERROR(CheckKnown("dtype", buffer.dtype));
  if (buffer.name.empty()) return InvalidArgument("the name is empty");
  return CheckTensorLimits(TypeOf(buffer), buffer.shape);
}

absl::Status VerifyFft(const schema::FftT& fft, const std::vector<schema::Operand>& operands) {
  ARGAND_RETURN_IF_ERROR(CheckKnown("transform", fft.transform));
  ARGAND_RETURN_IF_ERROR(CheckKnown("dtype", fft.dtype));
  const auto dtype = static_cast<DType>(fft.dtype);
  if (!IsComplex(dtype)) return InvalidArgument("a spectrum cannot have dtype ", NameOf(dtype));
  ARGAND_RETURN_IF_ERROR(CheckRange("the transform's rank", std::ssize(fft.lengths), 1, 3));
  Shape signal = fft.lengths;
  signal.insert(signal.begin(), fft.batch);
  ARGAND_RETURN_IF_ERROR(CheckRange("each length, and the batch,", std::ranges::min(signal), 1));
  const bool from_real = fft.transform == schema::Transform::Rfft;
  const bool to_real = fft.transform == schema::Transform::Irfft;
  if (operands.size() != 2 || !operands[1].written() || (to_real && !operands[0].written())) {
    return InvalidArgument("a transform needs two operands; it writes the last, and an irfft both");
  }
  Shape spectrum = signal;
  if (from_real || to_real) {
    if (fft.interleaved) return InvalidArgument("real transforms cannot be interleaved");
    spectrum.back() = signal.back() / 2 + 1;
  }
  for (const auto& [operand, real] : {std::pair(operands[0], from_real), {operands[1], to_real}}) {
    const std::optional<int64_t> bytes =
        real ? CheckedByteSize(RealOf(dtype), signal) : CheckedByteSize(dtype, spectrum);
    if (!bytes || *bytes > operand.bytes()) {
      return InvalidArgument("the transform reaches beyond an operand's ", operand.bytes(),
                             " bytes");
    }
    if (operand.offset() % ByteSize(dtype) != 0) {
      return InvalidArgument("a transform's operand is misaligned at offset ", operand.offset());
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyCollective(const schema::CollectiveT& collective,
                              const std::vector<schema::Operand>& operands) {
  ARGAND_RETURN_IF_ERROR(CheckKnown("collective", collective.kind));
  ARGAND_RETURN_IF_ERROR(CheckKnown("dtype", collective.dtype));
  const auto dtype = static_cast<DType>(collective.dtype);
  if (dtype == DType::kBool || IsComplex(dtype) || ByteSize(dtype) == 2) {
    return InvalidArgument("a collective cannot have dtype ", NameOf(dtype));
  }
  if (operands.empty() || !operands[0].written() || operands[0].bytes() == 0 ||
      (operands[0].bytes() | operands[0].offset()) % ByteSize(dtype) != 0) {
    return InvalidArgument("a collective writes its first operand, which has whole elements");
  }
  return absl::OkStatus();
}

absl::Status VerifyCpuKernel(const schema::CpuKernelT& kernel) {
  ARGAND_RETURN_IF_ERROR(CheckRange("the task count", kernel.tasks, 0, kMaxCpuTasks));
  return CheckRange("the scratch size", kernel.scratch_bytes, 0, kMaxScratchBytes);
}

absl::Status VerifyCudaKernel(const schema::CudaKernelT& kernel, size_t operand_count) {
  ARGAND_RETURN_IF_ERROR(CheckRange("the block count", kernel.blocks, 0, kMaxCudaBlocks));
  ARGAND_RETURN_IF_ERROR(CheckRange("the thread count", kernel.threads, 1, kMaxCudaThreads));
  if (kernel.operand_table) return absl::OkStatus();
  return CheckRange("the parameter count", operand_count, 0, kMaxCudaParameters);
}

absl::Status VerifyWork(const schema::NodeT& node, schema::Target target) {
  const schema::WorkUnion& work = node.work;
  ARGAND_RETURN_IF_ERROR(CheckKnown("the kind of work", work.type));
  if (const auto* call = work.AsCollective()) return VerifyCollective(*call, node.operands);
  if (target == schema::Target::Cpu) {
    if (const auto* kernel = work.AsCpuKernel()) return VerifyCpuKernel(*kernel);
  } else {
    if (const auto* kernel = work.AsCudaKernel()) {
      return VerifyCudaKernel(*kernel, node.operands.size());
    }
    if (const auto* call = work.AsConvolution()) {
      ARGAND_RETURN_IF_ERROR(VerifyConvolution(*call, node.operands));
      return call->direct ? VerifyCudaKernel(*call->direct, node.operands.size())
                          : absl::OkStatus();
    }
    if (const auto* gemm = work.AsGemm()) return VerifyGemm(*gemm, node.operands);
    if (const auto* fft = work.AsFft()) return VerifyFft(*fft, node.operands);
    if (const auto* gemv = work.AsGemv()) return VerifyGemv(*gemv, node.operands);
    if (const auto* group = work.AsGemmGroup()) return VerifyGemmGroup(*group, node.operands);
    if (const auto* fused = work.AsFusedGemm()) {
      ARGAND_RETURN_IF_ERROR(VerifyFusedGemm(*fused, node.operands));
      return VerifyCudaKernel(*fused->finisher, fused->finisher_parameters.size());
    }
  }
  return InvalidArgument("it holds no work for target ", NameOf(static_cast<DeviceKind>(target)));
}

struct Region {
  std::string name;
  int64_t bytes;
  bool writable;
};

absl::StatusOr<Region> RegionOf(const schema::Operand& operand, const schema::EntryT& entry,
                                const schema::ProgramT& program) {
  switch (operand.space()) {
    case schema::Space::Named: {
      ARGAND_RETURN_IF_ERROR(
          CheckRange("the buffer index", operand.buffer(), 0, std::ssize(entry.buffers) - 1));
      const schema::NamedBufferT& buffer = *entry.buffers[operand.buffer()];
      return Region{absl::StrCat("'", buffer.name, "'"), BytesOf(buffer), IsWritable(buffer)};
    }
    case schema::Space::Arena:
      return Region{"the arena", entry.arena_bytes, true};
    case schema::Space::Constants:
      return Region{"the constants", std::ssize(program.constants), false};
    case schema::Space::Fault:
      return Region{"the fault flag", sizeof(FaultFlag), true};
    case schema::Space::World:
      return Region{"the rank and the number of ranks", sizeof(World), false};
  }
  return CheckKnown("space", operand.space());
}

absl::Status VerifyNode(size_t index, const schema::EntryT& entry,
                        const schema::ProgramT& program) {
  const schema::NodeT& node = *entry.nodes[index];
  for (uint32_t earlier : node.after) {
    if (earlier >= index)
      return InvalidArgument("it waits for node ", earlier, ", not an earlier one");
  }
  for (const schema::Operand& operand : node.operands) {
    ARGAND_ASSIGN_OR_RETURN(const Region region, RegionOf(operand, entry, program));
    if (operand.offset() < 0 || operand.bytes() < 0 ||
        operand.offset() > region.bytes - operand.bytes()) {
      return InvalidArgument(operand.bytes(), " bytes at offset ", operand.offset(),
                             " lie outside the ", region.bytes, " bytes of ", region.name);
    }
    if (operand.written() && !region.writable) {
      return InvalidArgument("it writes ", region.name, ", which may only be read");
    }
  }
  return VerifyWork(node, program.target);
}

absl::Status VerifyEntry(const schema::EntryT& entry, const schema::ProgramT& program) {
  ARGAND_RETURN_IF_ERROR(CheckRange("the arena size", entry.arena_bytes, 0));
  std::set<std::pair<schema::Role, std::string>> names;
  for (const auto& buffer : entry.buffers) {
    ARGAND_RETURN_IF_ERROR(WithContext(VerifyBuffer(*buffer), "buffer '" + buffer->name + "'"));
    if (!names.emplace(buffer->role, buffer->name).second) {
      return InvalidArgument("two buffers of one role are named '", buffer->name, "'");
    }
  }
  for (size_t i = 0; i < entry.nodes.size(); ++i) {
    ARGAND_RETURN_IF_ERROR(WithContext(VerifyNode(i, entry, program),
                                       absl::StrCat("node ", i, " (", entry.nodes[i]->name, ")")));
  }
  return absl::OkStatus();
}

absl::Status VerifyState(const schema::ProgramT& program) {
  std::map<std::string, const schema::NamedBufferT*> states;
  for (const auto& entry : program.entries) {
    for (const auto& buffer : entry->buffers) {
      if (buffer->role != schema::Role::State) continue;
      const schema::NamedBufferT& first = *states.emplace(buffer->name, buffer.get()).first->second;
      if (first.dtype != buffer->dtype || first.shape != buffer->shape) {
        return InvalidArgument("state '", first.name, "' is both ",
                               TypeName(TypeOf(first), first.shape), " and ",
                               TypeName(TypeOf(*buffer), buffer->shape));
      }
    }
  }
  for (const auto& value : program.initial_values) {
    const auto state = states.extract(value->name);
    if (!state)
      return InvalidArgument("initial value '", value->name, "' is for no state, or twice");
    const schema::NamedBufferT& buffer = *state.mapped();
    const int64_t bytes = std::ssize(value->bytes);
    if (bytes != BytesOf(buffer) && bytes != ByteSize(TypeOf(buffer))) {
      return InvalidArgument("the ", bytes, " bytes of initial value '", value->name,
                             "' do not fill ", TypeName(TypeOf(buffer), buffer.shape));
    }
  }
  return absl::OkStatus();
}

// The driver is not told an image's length. ptxas puts both tables of headers last.
absl::Status VerifyCubin(const schema::CubinT& cubin) {
  Elf64_Ehdr header{};
  const size_t size = cubin.image.size();
  if (size >= sizeof header) std::memcpy(&header, cubin.image.data(), sizeof header);
  const auto fits = [&](uint64_t offset, uint64_t count, uint64_t each) {
    return offset <= size && count * each <= size - offset;
  };
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
      fits(header.e_shoff, header.e_shnum, header.e_shentsize) &&
      fits(header.e_phoff, header.e_phnum, header.e_phentsize)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the cubin for sm_", cubin.capability, " is not a whole ELF file");
}

}  // namespace

absl::Status Verify(const schema::ProgramT& program) {
  ARGAND_RETURN_IF_ERROR(CheckKnown("target", program.target));
  if (program.entries.empty()) return InvalidArgument("there is no entry point");
  for (const auto& cubin : program.cubins) ARGAND_RETURN_IF_ERROR(VerifyCubin(*cubin));
  std::set<std::string> names;
  for (const auto& entry : program.entries) {
    if (!names.insert(entry->name).second) {
      return InvalidArgument("two entry points are named '", entry->name, "'");
    }
    ARGAND_RETURN_IF_ERROR(
        WithContext(VerifyEntry(*entry, program), "entry point '" + entry->name + "'"));
  }
  ARGAND_RETURN_IF_ERROR(VerifyFormulas(program));
  return VerifyState(program);
}

}  // namespace argand
