#include "tools/argand_run_data.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "runtime/checkpoint.h"
#include "runtime/data/npy.h"
#include "runtime/data/safetensors.h"
#include "support/parse_file.h"

namespace argand {
namespace {

absl::StatusOr<NamedArrays> ReadDirectory(const std::string& path) {
  NamedArrays arrays;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(path, error)) {
    // macOS puts a file's attributes into "._NAME" when it copies to another system.
    if (file.path().extension() != ".npy" || file.path().filename().string().starts_with("._"))
      continue;
    ARGAND_ASSIGN_OR_RETURN(arrays[file.path().stem()], ReadNpy(file.path()));
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + path);
  if (arrays.empty()) return InvalidArgument(path, ": the directory has no .npy files");
  return arrays;
}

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

absl::StatusOr<NamedArrays> ReadTensors(const std::string& path,
                                        const std::vector<std::string>& names) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) return ReadDirectory(path);
  return ParseFile(path, [&](std::string_view bytes) -> absl::StatusOr<NamedArrays> {
    // By the contents too, since a pipe has no extension.
    if (!path.ends_with(".npy") && !bytes.starts_with(kNpyMagic)) return ParseSafetensors(bytes);
    if (names.size() != 1) {
      return InvalidArgument("an .npy file holds one tensor, but there are ", names.size(),
                             " to give; use a directory of NAME.npy files, or safetensors");
    }
    NamedArrays arrays;
    ARGAND_ASSIGN_OR_RETURN(arrays[names.front()], ParseNpy(bytes));
    return arrays;
  });
}

absl::StatusOr<NamedArrays> ReadAndConvert(const std::string& path,
                                           const std::vector<BufferSignature>& wanted) {
  std::vector<std::string> names(wanted.size());
  std::ranges::transform(wanted, names.begin(), &BufferSignature::name);
  ARGAND_ASSIGN_OR_RETURN(NamedArrays arrays, ReadTensors(path, names));
  for (const BufferSignature& buffer : wanted) {
    const auto found = arrays.find(buffer.name);
    if (found == arrays.end() || found->second.dtype() == buffer.dtype) continue;
    absl::StatusOr<Array> converted = ConvertStored(found->second, buffer.dtype);
    ARGAND_RETURN_IF_ERROR(
        WithContext(converted.status(), path + ": tensor '" + buffer.name + "'"));
    found->second = *std::move(converted);
  }
  return arrays;
}

bool IsStandardOutput(const std::string& path) {
  struct stat named{}, output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         !S_ISCHR(output.st_mode) && named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

Batches::Batches(const BufferSignature& input, Array data, int64_t count)
    : name_(input.name), data_(std::move(data)), count_(count), batch_(input.dtype, input.shape) {}

absl::StatusOr<Batches> Batches::Split(const BufferSignature& input, Array data) {
  const int64_t count = CountBatches(input.shape, data.shape());
  if (count > 0) return Batches(input, std::move(data), count);
  return InvalidArgument("tensor '", input.name, "' is ", data.type_name(),
                         ", which is not whole batches of ", input.type_name(), " along axis 0");
}

absl::Status Batches::Feed(Step& step, int64_t index) {
  if (std::exchange(fed_, index % count_) == index % count_) return absl::OkStatus();
  const size_t bytes = batch_.bytes().size();
  std::ranges::copy(data_.bytes().subspan(index % count_ * bytes, bytes), batch_.bytes().begin());
  return step.SetInput(name_, batch_);
}

}  // namespace argand
