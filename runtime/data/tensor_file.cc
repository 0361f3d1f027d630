#include "runtime/data/tensor_file.h"

#include <filesystem>
#include <set>

#include "runtime/data/npy.h"
#include "runtime/data/npz.h"
#include "runtime/data/safetensors.h"
#include "support/parse_file.h"

namespace argand {
namespace {

absl::StatusOr<RawTensor> ReadRawNpy(const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(std::string bytes, ReadFileFor(path, ParseRawNpy));
  absl::StatusOr<RawTensor> tensor = AdoptRawNpy(std::move(bytes));
  return tensor.ok() ? tensor : WithContext(tensor.status(), path);
}

absl::StatusOr<TensorIndex> IndexNpy(std::string_view bytes,
                                     const std::vector<std::string>& names) {
  if (names.size() != 1) {
    return InvalidArgument("an .npy file holds one tensor, but there are ", names.size(),
                           " to give; use safetensors, .npz or a directory of NAME.npy files");
  }
  ARGAND_ASSIGN_OR_RETURN(RawTensor tensor, ParseRawNpy(bytes));
  return TensorIndex{.tensors = {{names.front(), [=] { return tensor; }}}};
}

template <typename Function>
auto WithinMemory(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the contents do not fit in memory");
  }
}

}  // namespace

absl::StatusOr<TensorFile> TensorFile::Open(const std::string& path,
                                            const std::vector<std::string>& names) {
  TensorFile file;
  file.path_ = path;
  std::error_code error;
  ARGAND_RETURN_IF_ERROR(std::filesystem::is_directory(path, error) ? file.OpenFolder()
                                                                    : file.OpenFile(names));
  return file;
}

absl::Status TensorFile::OpenFolder() {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path_, error)) {
    if (const std::optional<std::string> name = NpyTensorName(entry.path().filename().native())) {
      index_.tensors[*name] = [path = entry.path()] { return ReadRawNpy(path); };
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + path_);
  if (index_.tensors.empty()) return InvalidArgument(path_, ": the directory has no .npy files");
  return absl::OkStatus();
}

absl::Status TensorFile::OpenFile(const std::vector<std::string>& names) {
  const auto index = [&](std::string_view bytes) {
    if (IsZip(bytes)) return IndexNpz(bytes);
    if (bytes.starts_with(kNpyMagic) || path_.ends_with(".npy")) return IndexNpy(bytes, names);
    return IndexSafetensors(bytes);
  };
  ARGAND_ASSIGN_OR_RETURN(std::string bytes, ReadFileFor(path_, index));
  bytes_ = std::make_shared<const std::string>(std::move(bytes));
  absl::StatusOr<TensorIndex> found = WithinMemory([&] { return index(*bytes_); });
  ARGAND_RETURN_IF_ERROR(WithContext(found.status(), path_));
  index_ = *std::move(found);
  if (index_.tensors.empty() && IsZip(*bytes_)) {
    return InvalidArgument(path_, ": the zip archive has no .npy files");
  }
  return absl::OkStatus();
}

void TensorFile::Rename(const std::string& from, const std::string& to) {
  auto tensor = index_.tensors.extract(from);
  tensor.key() = to;
  index_.tensors.insert(std::move(tensor));
}

std::string TensorFile::StoredName(const std::string& name) const {
  const auto tie = index_.ties.find(name);
  return tie == index_.ties.end() ? name : tie->second;
}

absl::Status TensorFile::About(const std::string& name, const absl::Status& status) const {
  return WithContext(status, absl::StrCat(path_, ": tensor '", name, "'"));
}

bool TensorFile::Has(const std::string& name) const {
  return index_.tensors.contains(StoredName(name));
}

absl::StatusOr<RawTensor> TensorFile::ReadRaw(const std::string& name) const {
  if (!Has(name)) return InvalidArgument(path_, ": tensor '", name, "' is missing");
  absl::StatusOr<RawTensor> tensor = WithinMemory(index_.tensors.at(StoredName(name)));
  // A folder's tensor has a file of its own, which the error names.
  return tensor.ok() || !bytes_ ? tensor : About(name, tensor.status());
}

absl::StatusOr<Array> TensorFile::Read(const std::string& name) const {
  ARGAND_ASSIGN_OR_RETURN(const RawTensor tensor, ReadRaw(name));
  absl::StatusOr<Array> array = WithinMemory([&] { return tensor.Decode(); });
  ARGAND_RETURN_IF_ERROR(About(name, array.status()));
  return array;
}

absl::StatusOr<NamedArrays> TensorFile::ReadAny(const std::vector<std::string>& names) const {
  NamedArrays arrays;
  for (const std::string& name : names) {
    if (!Has(name)) continue;
    ARGAND_ASSIGN_OR_RETURN(arrays[name], Read(name));
  }
  return arrays;
}

std::vector<std::string> TensorFile::Others(const std::vector<std::string>& names) const {
  std::set<std::string> used;
  for (const std::string& name : names) used.insert(StoredName(name));
  std::vector<std::string> others;
  for (const auto& [name, read] : index_.tensors) {
    if (!used.contains(name)) others.push_back(name);
  }
  return others;
}

}  // namespace argand
