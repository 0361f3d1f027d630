// How argand-run turns its files into batches.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/step.h"
#include "support/array.h"

namespace argand {

std::vector<BufferSignature> BuffersOf(const Step& step, BufferRole role);

// Whether writing to `path` would mix with what is printed, in a pipe or a file.
bool IsStandardOutput(const std::string& path);

// One input's batches, concatenated along axis 0.
class Batches {
 public:
  // Of each input, from a TensorFile. Inputs with more than one batch must have equally many.
  static absl::StatusOr<std::vector<Batches>> Read(const std::string& path,
                                                   const std::vector<BufferSignature>& inputs);

  // Gives `step` the batch `index`, wrapping around.
  absl::Status Feed(Step& step, int64_t index);

 private:
  Batches(const BufferSignature& input, Array data, int64_t count);

  static absl::StatusOr<Batches> Split(const BufferSignature& input, Array data);
  static absl::Status CheckPaired(const std::vector<Batches>& all);

  std::string name_;
  Array data_;
  int64_t count_;
  int64_t fed_ = -1;
  Array batch_;
};

}  // namespace argand
