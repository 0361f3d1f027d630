// A shared library of NVIDIA's or of MPI, opened at run time so that one binary runs with or
// without it.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace argand {

// Never closed: the libraries keep threads and exit handlers.
class Library {
 public:
  // Takes the first of `names` that the process has loaded already, or else the first that opens.
  explicit Library(const std::vector<std::string>& names, int scope = RTLD_LOCAL);

  // One of the libraries that pip installs with PyTorch. Unless the process has loaded a copy or
  // LD_LIBRARY_PATH has one, pip's comes before the system's: a later `import torch` would be
  // given whichever was loaded here.
  static Library OfToolkit(const std::vector<std::string>& names);

  // The same, by its names under CUDA 13 and 12. A driver runs older libraries, but no newer major
  // one.
  static Library ForDriver(int version, const std::string& for_13, const std::string& for_12) {
    return OfToolkit(version < 13000 ? std::vector{for_12} : std::vector{for_13, for_12});
  }

  bool is_open() const { return handle_ != nullptr; }

  // Gives the loader's reasons.
  absl::Status CheckOpen(const char* title) const {
    if (is_open()) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat(
        "the step needs ", title, ", which does not load: ", absl::StrJoin(errors_, "; ")));
  }

  // Also searches the libraries that this one was linked with.
  template <typename Function>
  void Bind(Function*& function, const std::string& symbol) {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol.c_str()));
    if (function != nullptr) return;
    status_.Update(absl::UnavailableError(absl::StrCat(name_, " is too old: it lacks ", symbol)));
  }

  // Names the first symbol that was missing.
  const absl::Status& status() const { return status_; }

 private:
  Library() = default;
  // Does nothing if one is open.
  void OpenFirst(const std::vector<std::string>& names, int mode);

  void* handle_ = nullptr;
  std::string name_;
  std::vector<std::string> errors_;
  absl::Status status_;
};

}  // namespace argand
