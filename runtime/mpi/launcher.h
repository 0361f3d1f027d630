// What started this process, as its environment tells. Not part of the public interface.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace argand::mpi {

struct Launcher {
  enum class Kind { kOpenMpi, kMpich, kSlurm };

  Kind kind;
  std::string name;
  // It has started at least this many processes.
  int size;
  // The MPI libraries that may connect them, the likeliest first.
  std::vector<std::string> libraries;
  // What a user can do if none does.
  std::string advice;
};

// Nothing if the process was started alone.
std::optional<Launcher> FindLauncher();

}  // namespace argand::mpi
