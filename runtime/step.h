// One entry point of an artifact, ready to be replayed.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "runtime/artifact/artifact.h"
#include "runtime/device.h"
#include "runtime/state.h"
#include "support/array.h"

namespace argand {

struct StepOptions {
  // Empty means the artifact's first entry point.
  std::string entry;
  // False runs the nodes one after another, for debugging. The results have the same bits.
  bool use_graph = true;
  // For a data-parallel step on a device with a group. Creating it checks that all ranks have the
  // same program, and the first replay over a state begins with State::Replicate.
  bool aligns_ranks = true;
};

//   Device device = Device::Open().value();
//   State state(device);
//   Step step = Step::Create(artifact, state).value();
//   step.SetInput("x", batch), step.Replay(), step.ReadOutput("loss"), and again.
class Step {
 public:
  // Loads the code onto the state's device, and adds `artifact` to `state`. If memory runs out,
  // here or in Prepare, the error is kResourceExhausted and lists the largest tensors.
  static absl::StatusOr<Step> Create(const Artifact& artifact, const State& state,
                                     const StepOptions& options = {});

  Step(Step&&) noexcept;
  Step& operator=(Step&&) noexcept;
  ~Step();

  const EntrySignature& signature() const;

  // Copies a value in for all later replays, with no new capture. Replays that are queued keep
  // the earlier value. An input that was bound goes back to memory of the step's own.
  absl::Status SetInput(const std::string& name, const Array& value);

  // Makes later replays use the caller's memory. The step captures again if the address is new.
  absl::Status BindInput(const std::string& name, const BorrowedBuffer& memory);
  absl::Status BindOutput(const std::string& name, const BorrowedBuffer& memory);

  // As SetInput and ReadOutput, with the caller's memory on the device, at any alignment. The copy
  // joins the queue: the memory must last until it has run, and a bad index is reported later.
  absl::Status CopyInput(const std::string& name, const BorrowedBuffer& source);
  absl::Status CopyOutput(const std::string& name, const BorrowedBuffer& destination) const;

  // Allocates and captures, which the next replay would otherwise do. Runs nothing.
  absl::Status Prepare();

  // Runs the step on the CPU; queues it on a GPU.
  //
  // A replay that meets a bad index leaves the state as it was and gives kOutOfRange: from here on
  // the CPU, and on a GPU from the next call that synchronises, or from State::Poll. The replays
  // of any step over the state that are queued before then leave it alone too.
  absl::Status Replay();

  // The latest replay's result. Synchronises first.
  absl::StatusOr<Array> ReadOutput(const std::string& name) const;

  // The same as State::Synchronize.
  absl::Status Synchronize() const;

 private:
  friend struct BoundStep;
  class Impl;
  explicit Step(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace argand
