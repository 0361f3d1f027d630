#include "tools/argand_run_data.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/checkpoint.h"
#include "runtime/data/tensor_file.h"
#include "support/status.h"

namespace argand {
namespace {

// Zero if `data` is not a whole number of batches.
int64_t CountBatches(const Shape& batch, const Shape& data) {
  if (data == batch) return 1;
  if (batch.empty()) return data.size() == 1 ? data.front() : 0;
  if (data.size() != batch.size() ||
      !std::equal(batch.begin() + 1, batch.end(), data.begin() + 1)) {
    return 0;
  }
  return batch.front() > 0 && data.front() % batch.front() == 0 ? data.front() / batch.front() : 0;
}

}  // namespace

std::vector<BufferSignature> BuffersOf(const Step& step, BufferRole role) {
  std::vector<BufferSignature> buffers = step.signature().buffers;
  std::erase_if(buffers, [&](const BufferSignature& buffer) { return buffer.role != role; });
  return buffers;
}

bool IsStandardOutput(const std::string& path) {
  struct stat named{}, output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         !S_ISCHR(output.st_mode) && named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

Batches::Batches(const BufferSignature& input, Array data, int64_t count)
    : name_(input.name), data_(std::move(data)), count_(count), batch_(input.dtype, input.shape) {}

absl::StatusOr<std::vector<Batches>> Batches::Read(const std::string& path,
                                                   const std::vector<BufferSignature>& inputs) {
  ARGAND_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path, NamesOf(inputs)));
  std::vector<Batches> all;
  for (const BufferSignature& input : inputs) {
    if (!file.Has(input.name)) {
      return InvalidArgument(path, ": there is no tensor for input '", input.name, "' (",
                             input.type_name(), ")");
    }
    ARGAND_ASSIGN_OR_RETURN(Array data, file.Read(input.name));
    absl::StatusOr<Batches> batches = Split(input, std::move(data));
    ARGAND_RETURN_IF_ERROR(WithContext(batches.status(), path));
    all.push_back(*std::move(batches));
  }
  ARGAND_RETURN_IF_ERROR(WithContext(CheckPaired(all), path));
  return all;
}

absl::StatusOr<Batches> Batches::Split(const BufferSignature& input, Array data) {
  const int64_t count = CountBatches(input.shape, data.shape());
  if (count == 0) {
    return InvalidArgument("tensor '", input.name, "' is ", data.type_name(),
                           ", which is not whole batches of ", input.type_name(), " along axis 0");
  }
  if (data.dtype() == input.dtype) return Batches(input, std::move(data), count);
  absl::StatusOr<Array> converted = ConvertStored(data, input.dtype);
  ARGAND_RETURN_IF_ERROR(WithContext(converted.status(), "tensor '" + input.name + "'"));
  return Batches(input, *std::move(converted), count);
}

absl::Status Batches::CheckPaired(const std::vector<Batches>& all) {
  const Batches* first = nullptr;
  for (const Batches& other : all) {
    if (other.count_ == 1) continue;
    if (first == nullptr) first = &other;
    if (other.count_ == first->count_) continue;
    return InvalidArgument("'", first->name_, "' has ", first->count_, " batches (",
                           first->data_.shape()[0], " rows), but '", other.name_, "' has ",
                           other.count_, " (", other.data_.shape()[0],
                           " rows); inputs need equally many, or one that serves every step");
  }
  return absl::OkStatus();
}

absl::Status Batches::Feed(Step& step, int64_t index) {
  if (std::exchange(fed_, index % count_) == index % count_) return absl::OkStatus();
  const size_t bytes = batch_.bytes().size();
  std::ranges::copy(data_.bytes().subspan(index % count_ * bytes, bytes), batch_.bytes().begin());
  return step.SetInput(name_, batch_);
}

}  // namespace argand
