// What pip has installed, such as NVIDIA's libraries, which are on none of the system's paths.
#pragma once

#include <string>
#include <vector>

namespace argand {

// For a Python module, as it is imported: its interpreter's sys.path. Other programs search
// PYTHONPATH, the environment that they are installed in, that of the first python3 on PATH, and
// ~/.local.
void SetSitePackages(std::vector<std::string> folders);

// The paths that match a glob such as "nvidia/*/bin/ptxas", in the order of the folders.
std::vector<std::string> FindInSitePackages(const std::string& pattern);

// The folders of a variable such as PATH.
std::vector<std::string> FoldersIn(const char* variable);

}  // namespace argand
