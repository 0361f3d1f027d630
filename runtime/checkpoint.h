// Checkpoints: a state as a safetensors file, under the state's own names. Any other TensorFile
// can be read as one.
//
// State whose name begins with "transient." is neither saved nor expected.
#pragma once

#include <string>

#include "runtime/extra_tensors.h"
#include "runtime/state.h"

namespace argand {

struct Checkpoint {
  // In the dtypes of the state's buffers.
  NamedArrays values;
  ExtraTensors extras;
};

// Waits for the replays that are queued. Writing is atomic.
absl::Status SaveCheckpoint(const State& state, const std::string& path,
                            const ExtraTensors& extras = {});

// The file's value for each of the state's buffers, in that buffer's dtype; others are ignored.
// A name that is missing, a wrong shape and a value that does not fit are refused by name.
absl::StatusOr<NamedArrays> ReadCheckpoint(const State& state, const std::string& path);

// The same, with the others, to be saved again.
absl::StatusOr<Checkpoint> ReadWholeCheckpoint(const State& state, const std::string& path);

// Writes all of those values, or none. Steps need no new capture.
absl::Status LoadCheckpoint(State& state, const std::string& path);

// As Array::ConvertTo, but whole floats may become integers (PyTorch keeps `step` in f32), and a
// finite number may not become an infinity.
absl::StatusOr<Array> ConvertStored(const Array& stored, DType dtype);

}  // namespace argand
