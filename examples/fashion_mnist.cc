#include "examples/fashion_mnist.h"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <numeric>
#include <random>

#include "absl/strings/strip.h"

#include "support/status.h"

namespace argand::examples {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr int64_t kSide = 28;
constexpr int64_t kPixels = kSide * kSide;
constexpr int kClasses = 10;

absl::Status Damaged(const std::string& path, const std::string& reason) {
  return absl::DataLossError(absl::StrCat(path, " is damaged: ", reason));
}

absl::StatusOr<Bytes> Decompress(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    return absl::NotFoundError(absl::StrCat("cannot open ", path, ": ", std::strerror(errno),
                                            " (Debian's package is dataset-fashion-mnist)"));
  }
  Bytes bytes;
  Bytes chunk(1 << 20);
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  int code = Z_OK;
  const char* message = gzerror(file.get(), &code);
  if (code == Z_OK) return bytes;
  return Damaged(path, std::string(absl::StripPrefix(message, path + ": ")));
}

// An IDX file holds big-endian words (the element type and rank, then each size) and the elements.
absl::StatusOr<Bytes> ReadIdx(const std::string& path, const Shape& item) {
  ARGAND_ASSIGN_OR_RETURN(Bytes bytes, Decompress(path));
  const int64_t rank = 1 + std::ssize(item);
  const int64_t header_bytes = 4 * (1 + rank);
  if (std::ssize(bytes) <= header_bytes) return Damaged(path, "it holds no data");

  Shape header(1 + rank);
  for (int64_t i = 0; i < header_bytes; ++i) header[i / 4] = header[i / 4] << 8 | bytes[i];
  bytes.erase(bytes.begin(), bytes.begin() + header_bytes);
  constexpr int64_t kUnsignedBytes = 0x800;
  if (header[0] != kUnsignedBytes + rank || Shape(header.begin() + 2, header.end()) != item) {
    return Damaged(path, "it is not an IDX file of " + TypeName(DType::kU8, item) + " items");
  }
  if (const int64_t promised = header[1] * ElementCount(item); promised != std::ssize(bytes)) {
    return Damaged(path, absl::StrCat("it has ", bytes.size(), " bytes of data, not ", promised));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<FashionMnist> FashionMnist::Load(const std::string& split,
                                                const std::string& directory) {
  const std::string images = directory + "/" + split + "-images-idx3-ubyte.gz";
  const std::string labels = directory + "/" + split + "-labels-idx1-ubyte.gz";
  FashionMnist data;
  ARGAND_ASSIGN_OR_RETURN(data.pixels_, ReadIdx(images, {kSide, kSide}));
  ARGAND_ASSIGN_OR_RETURN(data.labels_, ReadIdx(labels, {}));
  if (const int64_t count = std::ssize(data.pixels_) / kPixels; count != data.size()) {
    return Damaged(labels, absl::StrCat("it has ", data.size(), " labels for ", count, " images"));
  }
  if (const int label = std::ranges::max(data.labels_); label >= kClasses) {
    return Damaged(labels, absl::StrCat("there is no class ", label));
  }
  data.order_.resize(data.size());
  std::iota(data.order_.begin(), data.order_.end(), 0);
  return data;
}

void FashionMnist::Shuffle(uint64_t seed) { std::ranges::shuffle(order_, std::mt19937_64(seed)); }

Array FashionMnist::Images(int64_t first, int64_t count) const {
  Array images(DType::kF32, {count, kPixels});
  for (int64_t row = 0; row < count; ++row) {
    const uint8_t* pixels = &pixels_[order_[(first + row) % size()] * kPixels];
    std::transform(pixels, pixels + kPixels, &images.values<float>()[row * kPixels],
                   [](uint8_t pixel) { return pixel / 255.0F; });
  }
  return images;
}

Array FashionMnist::Labels(int64_t first, int64_t count) const {
  Array labels(DType::kI64, {count});
  for (int64_t row = 0; row < count; ++row) {
    labels.values<int64_t>()[row] = labels_[order_[(first + row) % size()]];
  }
  return labels;
}

}  // namespace argand::examples
