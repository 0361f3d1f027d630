// Zalando's Fashion-MNIST: 28x28 pictures of ten kinds of clothing.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace argand::examples {

class FashionMnist {
 public:
  // Where Debian's dataset-fashion-mnist puts the files.
  static constexpr const char* kDirectory = "/usr/share/datasets/fashion-mnist";

  // `split` is "train" or "t10k".
  static absl::StatusOr<FashionMnist> Load(const std::string& split,
                                           const std::string& directory = kDirectory);

  int64_t size() const { return std::ssize(labels_); }

  // The same seeds give the same orders.
  void Shuffle(uint64_t seed);

  // f32[count,784] in [0, 1], and i64[count]. Positions wrap around at the end.
  Array Images(int64_t first, int64_t count) const;
  Array Labels(int64_t first, int64_t count) const;

 private:
  FashionMnist() = default;

  std::vector<uint8_t> pixels_;
  std::vector<uint8_t> labels_;
  std::vector<int64_t> order_;
};

}  // namespace argand::examples
