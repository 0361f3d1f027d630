#include "runtime/data/npz.h"

#include "tests/fuzz/target.h"

namespace argand {

bool Fuzz(std::string_view input) {
  const absl::StatusOr<TensorIndex> index = IndexNpz(input);
  if (!index.ok()) return false;
  bool all_read = true;
  size_t bytes = 0;
  for (const auto& [name, read] : index->tensors) {
    const absl::StatusOr<RawTensor> tensor = read();
    all_read &= tensor.ok() && tensor->Decode().ok();
    if (tensor.ok()) bytes += tensor->bytes.size();
  }
  Require(bytes <= 1032 * input.size(), "the tensors are no larger than deflate can make them");
  return all_read;
}

}  // namespace argand
