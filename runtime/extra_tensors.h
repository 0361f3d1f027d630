// What a file of state holds besides the state that a program uses, such as a second head and its
// moments. It is kept as it was stored, so that saving the state again loses none of it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/artifact/signature.h"
#include "runtime/data/tensor_file.h"

namespace argand {

std::vector<std::string> NamesOf(std::span<const BufferSignature> buffers);

struct ExtraTensors {
  // Copies what `buffers` do not name out of the file.
  static absl::StatusOr<ExtraTensors> Of(const TensorFile& file,
                                         std::span<const BufferSignature> buffers);

  // Adds those of a later file, which take the place of their namesakes.
  void Update(ExtraTensors later);

  // Writes `state` and these as safetensors, atomically.
  absl::Status WriteWith(const NamedArrays& state, const std::string& path) const;

  RawTensors tensors;
  // The other names of tensors here or in the state.
  Ties ties;
  // What safetensors cannot hold, such as an array of strings.
  std::vector<std::string> left_out;
};

// For a file that may leave buffers out, where an extra tensor could be one of them under a wrong
// name. Refuses extras if the file gives no buffer at all, if it leaves out one that has no initial
// value, or if it leaves out one whose shape and nearly whose name an extra has.
absl::Status CheckNoneIsMisnamed(const ExtraTensors& extras, const TensorFile& file,
                                 std::span<const BufferSignature> buffers);

}  // namespace argand
