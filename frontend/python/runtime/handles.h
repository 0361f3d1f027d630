// The runtime's objects, with what they need to work on Python's tensors.
#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/step.h"

namespace argand::python {

template <typename Function>
auto WithoutGil(const Function& function) {
  const nanobind::gil_scoped_release released;
  return function();
}

struct DeviceHandle {
  DeviceOptions options;
  Device device;
};

// The lenders are kept here and not as BorrowedBuffer::owner, which the runtime may release under
// its lock and without the GIL.
struct StateHandle {
  explicit StateHandle(const DeviceHandle& device) : device(device), state(device.device) {}

  DeviceHandle device;
  // Before the state, whose destruction waits for the last use of their memory.
  std::map<std::string, nanobind::object> lenders;
  State state;
};

struct StepHandle {
  StepHandle(std::shared_ptr<StateHandle> state, Step step)
      : state(std::move(state)), step(std::move(step)) {}

  std::shared_ptr<StateHandle> state;
  Step step;
  // Held from binding a call's inputs to taking its outputs, and only without the GIL.
  std::mutex turn;
};

}  // namespace argand::python
