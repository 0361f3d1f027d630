// All that a kind of device implements. Not part of the public interface.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/artifact/signature.h"
#include "runtime/device.h"
#include "runtime/fork_safe_mutex.h"
#include "support/status.h"

namespace argand {
namespace schema {
struct EntryT;
struct ProgramT;
}  // namespace schema

// An address on a device, and a share in whatever keeps it valid.
using Memory = std::shared_ptr<void>;

// An entry point's nodes, loaded onto a device. Destroying it waits for its launches.
class Executable {
 public:
  virtual ~Executable() = default;

  // Takes the address of every operand, in the order of ForEachOperand. Runs nothing. On return the
  // earlier addresses are out of use, even after a failure.
  virtual absl::Status Bind(std::span<void* const> operands) = 0;

  virtual absl::Status Launch() = 0;

  // These three need an executable that was loaded without a graph. A Conditional, with all that it
  // holds, is one node to them.
  virtual absl::Status LaunchNode(size_t node) = 0;
  // Launches and waits. Gives the seconds from the start to the end of each node.
  virtual absl::StatusOr<std::vector<double>> LaunchTimed() = 0;
  // For a CPU. Runs the tasks of each node in turn, and gives their seconds. Each that would be a
  // thread's first, among so many `threads`, finds nothing in its scratch.
  virtual absl::StatusOr<std::vector<std::vector<double>>> TimeTasks(int /*threads*/) {
    return absl::InvalidArgumentError("only a CPU's tasks can be timed");
  }
};

// Small copies to the host that join a device's queue, and arrive in their order.
class Downloader {
 public:
  virtual ~Downloader() = default;

  // Takes a slot, until Finish has given its bytes.
  virtual absl::Status Start(const void* source) = 0;
  // Gives the oldest copy's bytes, or false if they have yet to arrive and `wait` is false.
  virtual absl::StatusOr<bool> Finish(std::span<std::byte> destination, bool wait) = 0;
};

// Copies and launches take effect in the order of the calls.
class Backend {
 public:
  struct Description {
    DeviceKind kind;
    std::string name;
    std::string architecture;
    // Whether work may still be running when the call that asked for it has returned.
    bool asynchronous;
    // All that there is, free or not.
    int64_t memory_bytes;
    // Of at least two ranks, or null.
    std::shared_ptr<Group> group;
  };

  // A child of fork can use neither a GPU nor a group, whose calls may need Python's lock.
  explicit Backend(Description description)
      : description_(std::move(description)),
        mutex_(description_.kind == DeviceKind::kCpu && description_.group == nullptr
                   ? ForkSafeMutex::AtFork::kWait
                   : ForkSafeMutex::AtFork::kGoAhead) {}
  virtual ~Backend() = default;

  const Description& description() const { return description_; }

  // Every public call on a state or a step holds this lock. Destructors do not.
  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return mutex_.Lock(); }

  // Uninitialised and aligned to 256 bytes. `bytes` may be zero.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) = 0;

  // Whether kernels can use the caller's memory at `data`.
  virtual absl::Status CheckBorrowed(const void* data, DType dtype) = 0;

  // Both have finished with the host's bytes when they return.
  virtual absl::Status Write(void* destination, std::span<const std::byte> source) = 0;
  virtual absl::Status Read(std::span<std::byte> destination, const void* source) = 0;

  // Within the device, at any alignment.
  virtual absl::Status Copy(void* destination, const void* source, int64_t bytes) = 0;

  // Only an asynchronous device has streams, or needs a downloader.
  virtual absl::StatusOr<std::unique_ptr<Downloader>> NewDownloader(int64_t bytes, int64_t slots) {
    return nullptr;
  }
  virtual absl::Status Order(StreamOrder order, void* stream) { return absl::OkStatus(); }

  // Needs no lock.
  virtual absl::Status Synchronize() = 0;
  // Reports, once, that queued steps were held back as a rank had gone. It does not wait.
  virtual absl::Status CheckRanks() { return absl::OkStatus(); }

  // This backend, `program` and `entry` outlive the result.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Load(const schema::ProgramT& program,
                                                           const schema::EntryT& entry,
                                                           bool use_graph) = 0;

 private:
  Description description_;
  ForkSafeMutex mutex_;
};

namespace cpu {
// `threads` counts the caller's; 0 means all the cores that the process may use.
absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int threads,
                                                     const std::shared_ptr<Group>& group);
}  // namespace cpu

namespace cuda {
absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int ordinal,
                                                     const std::shared_ptr<Group>& group,
                                                     const FrameworkHooks& framework = {});
}  // namespace cuda

inline absl::Status CheckAlignment(const void* data, int64_t alignment) {
  const int64_t excess = reinterpret_cast<uintptr_t>(data) % alignment;
  if (excess == 0) return absl::OkStatus();
  return InvalidArgument("the memory must be aligned to ", alignment, " bytes, but starts ", excess,
                         " past a multiple of that");
}

}  // namespace argand
