// One of NVIDIA's shared libraries, opened at run time so that one binary runs with or without it.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace argand::cuda {

// Never closed: the libraries keep threads and exit handlers.
class Library {
 public:
  // Takes the first of `names` that the process has loaded already, so as to agree with PyTorch,
  // or else the first that opens.
  explicit Library(const std::vector<std::string>& names) {
    for (int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
      for (const std::string& name : names) {
        if (handle_ != nullptr) return;
        handle_ = dlopen(name.c_str(), mode);
        name_ = name;
      }
    }
  }

  bool is_open() const { return handle_ != nullptr; }

  template <typename Function>
  void Bind(Function*& function, const std::string& symbol) {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol.c_str()));
    if (function != nullptr) return;
    status_.Update(absl::UnavailableError(absl::StrCat(name_, " is too old: it lacks ", symbol)));
  }

  // Names the first symbol that was missing.
  const absl::Status& status() const { return status_; }

 private:
  void* handle_ = nullptr;
  std::string name_;
  absl::Status status_;
};

}  // namespace argand::cuda
