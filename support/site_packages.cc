#include "support/site_packages.h"

#include <glob.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace argand {
namespace {

std::optional<std::vector<std::string>>& PythonsFolders() {
  static std::optional<std::vector<std::string>> folders;
  return folders;
}

void AppendMatches(const std::string& folder, const std::string& pattern,
                   std::vector<std::string>& paths) {
  const std::string literal =
      absl::StrReplaceAll(folder, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found{};
  if (glob((literal + "/" + pattern).c_str(), 0, nullptr, &found) == 0) {
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
}

std::vector<std::string> LikelyFolders() {
  std::vector<std::string> prefixes;
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (!error) prefixes.push_back(self.parent_path() / "..");
  for (const std::string& folder : FoldersIn("PATH")) {
    if (access((folder + "/python3").c_str(), X_OK) != 0) continue;
    prefixes.push_back(folder + "/..");
    break;
  }
  if (const char* home = std::getenv("HOME")) prefixes.push_back(std::string(home) + "/.local");

  std::vector<std::string> folders = FoldersIn("PYTHONPATH");
  // Debian's Python has dist-packages.
  for (const std::string& prefix : prefixes)
    AppendMatches(prefix, "lib/python3*/*-packages", folders);
  return folders;
}

}  // namespace

void SetSitePackages(std::vector<std::string> folders) { PythonsFolders() = std::move(folders); }

std::vector<std::string> FindInSitePackages(const std::string& pattern) {
  const auto& known = PythonsFolders();
  std::vector<std::string> paths;
  for (const std::string& folder : known ? *known : LikelyFolders()) {
    if (!folder.empty()) AppendMatches(folder, pattern, paths);
  }
  return paths;
}

std::vector<std::string> FoldersIn(const char* variable) {
  const char* const value = std::getenv(variable);
  return absl::StrSplit(value != nullptr ? value : "", ':', absl::SkipEmpty());
}

}  // namespace argand
