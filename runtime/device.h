// Where steps run.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "runtime/artifact/signature.h"
#include "runtime/group.h"

namespace argand {

class Backend;

// How to share a GPU with a framework in the same process, such as PyTorch. Either may be empty.
struct FrameworkHooks {
  // Takes the place of cuMemAlloc, which fails once the framework has cached the card's memory.
  // The result is aligned to 256 bytes, and no queued work uses it. It is released after its last
  // use, on any thread.
  std::function<absl::StatusOr<std::shared_ptr<void>>(int64_t bytes)> allocate;
  // Keeps the framework's other threads from starting CUDA calls while the result lives. A thread
  // that waits for the whole GPU during a capture gets an error, and the capture starts again.
  std::function<std::shared_ptr<void>()> pause_threads;
};

struct DeviceOptions {
  DeviceKind kind = DeviceKind::kCpu;
  // Which GPU.
  int ordinal = 0;
  // For the CPU, counting the caller's own. 0 means one for each core that the process may use.
  int threads = 0;
  // The ranks that data-parallel steps work with, which must all open their devices together. The
  // local rank is added to `ordinal`. Without a group, such a step trains alone.
  std::shared_ptr<Group> group;
  // For a GPU.
  FrameworkHooks framework;
};

enum class StreamOrder {
  // The device's later work waits for all that is in the stream.
  kAfterStream,
  // The stream's later work waits for all that the device has queued.
  kBeforeStream,
};

// A pool of threads or a queue on a GPU. Its work happens in the order of the calls that ask for
// it.
//
// Copies share the device. Devices, states and steps may be used from any thread and destroyed in
// any order; calls on one device take turns.
class Device {
 public:
  // Fails with kUnavailable if the machine has no such device.
  static absl::StatusOr<Device> Open(const DeviceOptions& options = {});

  DeviceKind kind() const;

  // For people: "CPU with 8 threads", or the GPU's model.
  const std::string& name() const;

  // What to compile for, such as "x86-64-v3" or "sm_90".
  const std::string& architecture() const;

  // Null if the process trains alone.
  Group* group() const;

  // Orders a GPU's queue with another library's CUstream, or with null, the default stream. The
  // host does not wait. On the CPU it does nothing.
  absl::Status Order(StreamOrder order, void* stream) const;

 private:
  friend class State;
  explicit Device(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  std::shared_ptr<Backend> backend_;
};

// Dense row-major memory on a device that the caller lends to a state or a step. On the CPU it is
// aligned to its real element type, on a GPU to 16 bytes.
struct BorrowedBuffer {
  void* data = nullptr;
  DType dtype = DType::kF32;
  Shape shape;
  // Optional, and released after the memory's last use. Without it, the caller keeps the memory
  // until it is replaced or its borrowers are destroyed.
  std::shared_ptr<void> owner;
};

}  // namespace argand
