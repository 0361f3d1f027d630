// Named tensors, in any of the forms that Argand reads.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "runtime/data/stored_array.h"
#include "support/array.h"

namespace argand {

// A safetensors file, an .npz archive, a folder of NAME.npy files or one .npy file. A tensor is
// parsed only when it is read, so one that is not used may hold anything. Errors name the file.
class TensorFile {
 public:
  // The contents tell the form. A lone .npy file has no name for its tensor, so it is accepted only
  // if `names` has exactly one.
  static absl::StatusOr<TensorFile> Open(const std::string& path,
                                         const std::vector<std::string>& names = {});

  const std::string& path() const { return path_; }
  const Ties& ties() const { return index_.ties; }

  // For a tensor that the file has, and a name that it lacks.
  void Rename(const std::string& from, const std::string& to);

  // A tied name counts, here and in reading.
  bool Has(const std::string& name) const;
  absl::StatusOr<Array> Read(const std::string& name) const;
  // Lasts no longer than the file, unless it has an owner.
  absl::StatusOr<RawTensor> ReadRaw(const std::string& name) const;

  // Those of `names` that the file has.
  absl::StatusOr<NamedArrays> ReadAny(const std::vector<std::string>& names) const;

  // The names of the tensors that ReadAny would leave unread.
  std::vector<std::string> Others(const std::vector<std::string>& names) const;

 private:
  absl::Status OpenFolder();
  absl::Status OpenFile(const std::vector<std::string>& names);
  std::string StoredName(const std::string& name) const;
  absl::Status About(const std::string& name, const absl::Status& status) const;

  std::string path_;
  // What the index borrows. Null for a folder.
  std::shared_ptr<const std::string> bytes_;
  TensorIndex index_;
};

}  // namespace argand
