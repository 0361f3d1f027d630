// The CPU as a device.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>

#include "runtime/artifact/verify.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/routine.h"
#include "runtime/cpu/sequence.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory_needs.h"
#include "runtime/workspaces.h"
#include "support/status.h"

namespace argand::cpu {
namespace {

constexpr int kMaxThreads = 1024;
constexpr float kHeavyCycles = 1e5;
constexpr int64_t kAlignment = 256;
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kHugePageBytes = 2 << 20;

absl::StatusOr<Memory> AllocateAligned(int64_t bytes) {
  const bool huge = bytes >= kHugePageBytes;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePageBytes : kAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
  }
  // Only advice: strided passes over a large tensor otherwise miss the TLB on every row.
  if (huge) madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return Memory(data, std::free);
}

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(Group* group) : context_{group} {}

  absl::Status Load(ThreadPool& pool, Workspaces& workspaces, const schema::ProgramT& program,
                    const schema::EntryT& entry, bool use_graph) {
    if (std::ranges::any_of(AllNodes(entry.nodes),
                            [](const auto* node) { return node->work.AsCpuKernel(); })) {
      ARGAND_ASSIGN_OR_RETURN(code_, SharedObject::Load(program.code));
    }
    ARGAND_ASSIGN_OR_RETURN(const std::vector<Kernel> kernels, LoadNodes(entry));
    // Whole pages, so that one thread's prefetching does not pull in another's scratch.
    const int64_t scratch_bytes = (scratch_bytes_ + kPageBytes - 1) / kPageBytes * kPageBytes;
    // In few sizes, so that many steps share few blocks. Pages that none touches cost nothing.
    ARGAND_ASSIGN_OR_RETURN(
        scratch_, workspaces.Get(std::bit_ceil<uint64_t>(scratch_bytes * pool.threads())));
    std::span<const Kernel> unused = kernels;
    sequence_ =
        std::make_unique<Sequence>(Sequence::Options{pool, static_cast<std::byte*>(scratch_.get()),
                                                     scratch_bytes, context_.failure, use_graph},
                                   entry.nodes, unused);
    return absl::OkStatus();
  }

  absl::Status Bind(std::span<void* const> operands) override {
    std::ranges::copy(operands, operands_.begin());
    return absl::OkStatus();
  }

  absl::Status Launch() override {
    sequence_->Run();
    return context_.failure;
  }

  absl::Status LaunchNode(size_t node) override {
    sequence_->RunPart(node);
    return context_.failure;
  }

  absl::StatusOr<std::vector<double>> LaunchTimed() override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> ends;
    ends.reserve(sequence_->size());
    const Clock::time_point start = Clock::now();
    for (size_t node = 0; node < sequence_->size(); ++node) {
      sequence_->RunPart(node);
      ends.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    ARGAND_RETURN_IF_ERROR(context_.failure);
    return ends;
  }

  absl::StatusOr<std::vector<std::vector<double>>> TimeTasks(int threads) override {
    std::vector<std::vector<double>> seconds(sequence_->size());
    for (size_t node = 0; node < seconds.size(); ++node)
      seconds[node] = sequence_->TimeTasks(node, threads);
    ARGAND_RETURN_IF_ERROR(context_.failure);
    return seconds;
  }

 private:
  absl::StatusOr<Routine> LoadNode(const schema::NodeT& node) {
    if (node.work.AsConditional()) return Routine{};
    if (const schema::CpuKernelT* kernel = node.work.AsCpuKernel()) {
      ARGAND_ASSIGN_OR_RETURN(void* const address, code_->Find(kernel->symbol));
      return Routine{kernel->tasks, kernel->scratch_bytes,
                     reinterpret_cast<KernelSignature*>(address)};
    }
    ARGAND_ASSIGN_OR_RETURN(const auto load, FindRoutine(AllRoutines(), node, "cpu"));
    absl::StatusOr<Routine> routine = load(node, context_);
    return routine.ok() ? routine
                        : WithContext(routine.status(), std::string(RoutineOf(node.work)));
  }

  absl::StatusOr<std::vector<Kernel>> LoadNodes(const schema::EntryT& entry) {
    ForEachOperand(entry.nodes, [this](const schema::Operand&) { operands_.emplace_back(); });
    void* const* operands = operands_.data();
    std::vector<Kernel> kernels;
    bool may_have_failed = false;
    for (const schema::NodeT* node : AllNodes(entry.nodes)) {
      ARGAND_ASSIGN_OR_RETURN(const Routine routine, LoadNode(*node));
      scratch_bytes_ = std::max(scratch_bytes_, routine.scratch_bytes);
      Kernel& kernel = kernels.emplace_back(Kernel{routine.run,
                                                   operands,
                                                   routine.tasks,
                                                   {},
                                                   routine.runs_alone,
                                                   node->cycles > kHeavyCycles});
      operands += node->operands.size();
      // A collective that fails must not leave half a step in the state.
      if (may_have_failed && WritesState(*node, entry)) {
        kernel.function = [this, update = routine.run](auto... arguments) {
          if (context_.failure.ok()) update(arguments...);
        };
      }
      may_have_failed |= context_.group != nullptr && node->work.AsCollective() != nullptr;
    }
    return kernels;
  }

  std::optional<SharedObject> code_;
  // Of each thread. The schedule needs a word.
  int64_t scratch_bytes_ = sizeof(int64_t);
  Memory scratch_;
  std::vector<void*> operands_;
  Context context_;
  std::unique_ptr<Sequence> sequence_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::unique_ptr<ThreadPool> pool, const std::shared_ptr<Group>& group)
      : Backend({.kind = DeviceKind::kCpu,
                 .name = absl::StrCat("CPU with ", pool->threads(),
                                      pool->threads() == 1 ? " thread" : " threads"),
                 .architecture = HostArchitecture(),
                 .asynchronous = false,
                 .memory_bytes = UsableMemoryBytes(),
                 .group = group}),
        pool_(std::move(pool)) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    if (bytes <= description().memory_bytes) return AllocateAligned(bytes);
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes,
                                                     " bytes: this machine has ",
                                                     FormatBytes(description().memory_bytes)));
  }

  absl::Status CheckBorrowed(const void* data, DType dtype) override {
    return CheckAlignment(data, ByteSize(RealOf(dtype)));
  }

  absl::Status Write(void* destination, std::span<const std::byte> source) override {
    std::ranges::copy(source, static_cast<std::byte*>(destination));
    return absl::OkStatus();
  }

  absl::Status Read(std::span<std::byte> destination, const void* source) override {
    std::copy_n(static_cast<const std::byte*>(source), destination.size(), destination.begin());
    return absl::OkStatus();
  }

  absl::Status Copy(void* destination, const void* source, int64_t bytes) override {
    return Write(destination, {static_cast<const std::byte*>(source), static_cast<size_t>(bytes)});
  }

  absl::Status Synchronize() override { return absl::OkStatus(); }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const schema::ProgramT& program,
                                                   const schema::EntryT& entry,
                                                   bool use_graph) override {
    ARGAND_RETURN_IF_ERROR(CheckHostCanRun(program.architecture, program.cpu_features));
    auto executable = std::make_unique<CpuExecutable>(description().group.get());
    ARGAND_RETURN_IF_ERROR(executable->Load(*pool_, scratch_, program, entry, use_graph));
    return executable;
  }

 private:
  std::unique_ptr<ThreadPool> pool_;
  Workspaces scratch_{AllocateAligned};
};

}  // namespace

absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int threads,
                                                     const std::shared_ptr<Group>& group) {
  if (threads < 0 || threads > kMaxThreads) {
    return InvalidArgument("the thread count must be from 1 to ", kMaxThreads,
                           ", or 0 for all cores, but is ", threads);
  }
  ARGAND_ASSIGN_OR_RETURN(std::unique_ptr<ThreadPool> pool,
                          ThreadPool::Start(threads == 0 ? UsableCores() : threads));
  return std::make_shared<CpuBackend>(std::move(pool), group);
}

}  // namespace argand::cpu
