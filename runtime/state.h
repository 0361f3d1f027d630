// What lasts from one replay to the next: parameters, moments, step counts, hyperparameters.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/artifact/artifact.h"
#include "runtime/device.h"
#include "support/array.h"

namespace argand {

// Named buffers on a device. Copies share the buffers, and so do all steps made over the state,
// whichever artifact they come from.
class State {
 public:
  // An empty state. Creating a step over it adds that step's artifact.
  explicit State(const Device& device);

  // Another empty state. A bad index in a step over either holds back the steps of both, and
  // either reports it. The steps of both share one arena, as those of one state do.
  State NewSibling() const;

  // Adds the buffers of `artifact` that are new, with their initial values. Those already here
  // keep their values, and must have the type that `artifact` expects.
  absl::Status Add(const Artifact& artifact);

  // In the order of their names.
  std::vector<BufferSignature> buffers() const;

  // Copies a value in, after the replays that are queued and before later ones, with no new
  // capture. If any name, dtype or shape is wrong, nothing is written.
  absl::Status Write(const std::string& name, const Array& value);
  absl::Status WriteAll(const NamedArrays& values);

  // As Write, from the caller's memory on the device, which must last until the copy has run.
  absl::Status Copy(const std::string& name, const BorrowedBuffer& source);

  // Makes the caller's memory, with the value that it holds, the buffer `name`. Steps capture
  // again if the address is new.
  absl::Status Bind(const std::string& name, const BorrowedBuffer& memory);

  // These synchronise first.
  absl::StatusOr<Array> Read(const std::string& name) const;
  absl::StatusOr<NamedArrays> ReadAll() const;

  // Gives every rank of the device's group rank 0's values, but for those named "transient.*". All
  // ranks call it together.
  absl::Status Replicate();

  // Waits for all queued work. If a step over this state met a bad index, reports that once, as
  // kOutOfRange. If steps were held back as a rank had gone, reports that once, as kAborted, and so
  // does Poll. The state is then that of the last whole step, and can be read.
  absl::Status Synchronize() const;

  // Reports a bad index that the host has learnt of, and does not wait. It learns of one once the
  // GPU has finished the work before the first Poll that followed the replay.
  //
  // Ranks poll after the same replays. Each then waits for those before the latest, so that all
  // report a bad index, and go on, after the replay that follows it. One may report it before too.
  absl::Status Poll() const;

 private:
  friend class Step;
  struct Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace argand
