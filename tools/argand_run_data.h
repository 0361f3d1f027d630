// How argand-run turns its files into state and batches.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/step.h"
#include "support/array.h"

namespace argand {

// Reads a safetensors file, a directory of NAME.npy files, or one .npy file if `names` has only
// one.
absl::StatusOr<NamedArrays> ReadTensors(const std::string& path,
                                        const std::vector<std::string>& names);

// The same, and gives the tensors that `wanted` names its dtypes.
absl::StatusOr<NamedArrays> ReadAndConvert(const std::string& path,
                                           const std::vector<BufferSignature>& wanted);

// Whether writing to `path` would mix with what is printed, in a pipe or a file.
bool IsStandardOutput(const std::string& path);

// One input's batches, concatenated along axis 0.
class Batches {
 public:
  static absl::StatusOr<Batches> Split(const BufferSignature& input, Array data);

  // Gives `step` the batch `index`, wrapping around.
  absl::Status Feed(Step& step, int64_t index);

 private:
  Batches(const BufferSignature& input, Array data, int64_t count);

  std::string name_;
  Array data_;
  int64_t count_;
  int64_t fed_ = -1;
  Array batch_;
};

}  // namespace argand
