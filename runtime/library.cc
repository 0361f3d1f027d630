#include "runtime/library.h"

#include <unistd.h>

#include "support/site_packages.h"

namespace argand {
namespace {

bool IsOnLibraryPath(const std::vector<std::string>& names) {
  for (const std::string& folder : FoldersIn("LD_LIBRARY_PATH")) {
    for (const std::string& name : names) {
      if (access(absl::StrCat(folder, "/", name).c_str(), F_OK) == 0) return true;
    }
  }
  return false;
}

}  // namespace

Library::Library(const std::vector<std::string>& names, int scope) {
  OpenFirst(names, RTLD_NOLOAD | scope);
  OpenFirst(names, scope);
}

Library Library::OfToolkit(const std::vector<std::string>& names) {
  if (IsOnLibraryPath(names)) return Library(names);
  Library library;
  library.OpenFirst(names, RTLD_NOLOAD);
  // CUDA 13's packages share nvidia/cu13, and each other has a folder. Their run paths lead to
  // the libraries that they load in turn.
  for (const std::string& name : names) {
    library.OpenFirst(FindInSitePackages("nvidia/*/lib/" + name), RTLD_LOCAL);
  }
  library.OpenFirst(names, RTLD_LOCAL);
  return library;
}

void Library::OpenFirst(const std::vector<std::string>& names, int mode) {
  for (const std::string& name : names) {
    if (is_open()) return;
    handle_ = dlopen(name.c_str(), RTLD_NOW | mode);
    name_ = name;
    const char* const error = dlerror();
    if ((mode & RTLD_NOLOAD) == 0 && error != nullptr) errors_.emplace_back(error);
  }
}

}  // namespace argand
