#include "runtime/cpu/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <deque>

#include "runtime/artifact/schema_generated.h"
#include "runtime/cpu/collectives.h"
#include "runtime/cpu/host.h"
#include "runtime/cpu/schedule.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory_needs.h"
#include "runtime/workspaces.h"
#include "support/status.h"

namespace argand::cpu {
namespace {

constexpr int kMaxThreads = 1024;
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

// Whole pages, so that one thread's prefetching does not pull in another's scratch.
int64_t ScratchBytesPerThread(const schema::EntryT& entry) {
  int64_t bytes = sizeof(int64_t);
  for (const auto& node : entry.nodes) {
    if (const auto* kernel = node->work.AsCpuKernel())
      bytes = std::max(bytes, kernel->scratch_bytes);
  }
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(Group* group) : collectives_(group) {}

  absl::Status Load(ThreadPool& pool, Workspaces& workspaces, const schema::ProgramT& program,
                    const schema::EntryT& entry, bool use_graph) {
    if (!entry.nodes.empty()) {
      ARGAND_ASSIGN_OR_RETURN(code_, SharedObject::Load(program.code));
    }
    const int64_t scratch_bytes = ScratchBytesPerThread(entry);
    // In few sizes, so that many steps share few blocks. Pages that none touches cost nothing.
    ARGAND_ASSIGN_OR_RETURN(
        scratch_, workspaces.Get(std::bit_ceil<uint64_t>(scratch_bytes * pool.threads())));
    ARGAND_ASSIGN_OR_RETURN(const std::vector<Kernel> kernels, FindKernels(entry, use_graph));
    const auto add_schedule = [&](std::span<const Kernel> part) {
      schedules_.emplace_back(pool, part, static_cast<std::byte*>(scratch_.get()), scratch_bytes);
    };
    if (use_graph) {
      add_schedule(kernels);
    } else {
      for (const Kernel& kernel : kernels) add_schedule({&kernel, 1});
    }
    return absl::OkStatus();
  }

  absl::Status Bind(std::span<void* const> operands) override {
    std::ranges::copy(operands, operands_.begin());
    return absl::OkStatus();
  }

  absl::Status Launch() override {
    for (Schedule& schedule : schedules_) schedule.Run();
    return collectives_.failure();
  }

  absl::Status LaunchNode(size_t node) override {
    schedules_[node].Run();
    return collectives_.failure();
  }

  absl::StatusOr<std::vector<double>> LaunchTimed() override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> ends;
    ends.reserve(schedules_.size());
    const Clock::time_point start = Clock::now();
    for (Schedule& schedule : schedules_) {
      schedule.Run();
      ends.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    ARGAND_RETURN_IF_ERROR(collectives_.failure());
    return ends;
  }

 private:
  absl::StatusOr<std::vector<Kernel>> FindKernels(const schema::EntryT& entry, bool use_graph) {
    for (const auto& node : entry.nodes) operands_.resize(operands_.size() + node->operands.size());
    void* const* operands = operands_.data();
    std::vector<Kernel> kernels;
    for (const auto& node : entry.nodes) {
      Kernel& kernel = kernels.emplace_back(Kernel{.operands = operands});
      if (use_graph) kernel.after = node->after;
      operands += node->operands.size();
      const schema::CpuKernelT* const work = node->work.AsCpuKernel();
      if (work == nullptr) {
        collectives_.Assign(*node, kernel);
        continue;
      }
      ARGAND_ASSIGN_OR_RETURN(void* const address, code_->Find(work->symbol));
      kernel.function = reinterpret_cast<KernelFunction>(address);
      kernel.tasks = work->tasks;
      const auto writes_state = [&](const schema::Operand& operand) {
        return operand.written() && operand.space() == schema::Space::Named &&
               entry.buffers[operand.buffer()]->role == schema::Role::State;
      };
      if (std::ranges::any_of(node->operands, writes_state)) collectives_.Guard(kernel);
    }
    return kernels;
  }

  std::optional<SharedObject> code_;
  Memory scratch_;
  std::vector<void*> operands_;
  Collectives collectives_;
  // One for the whole graph, or without a graph one for each node.
  std::deque<Schedule> schedules_;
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
