#include "runtime/mpi/launcher.h"

#include <cstdlib>

#include "absl/strings/numbers.h"

namespace argand::mpi {
namespace {

constexpr const char* kOpenMpi = "libmpi.so.40";
// The first is the name in MPICH's ABI, which Intel MPI, MVAPICH and Cray share. Debian has the
// second.
constexpr const char *kMpich = "libmpi.so.12", *kDebiansMpich = "libmpich.so.12";

bool IsSet(const char* variable) { return std::getenv(variable) != nullptr; }

std::optional<int> NumberIn(const char* variable) {
  const char* const text = std::getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

Launcher Srun(int size) {
  Launcher srun{Launcher::Kind::kSlurm,
                "srun",
                size,
                {kMpich, kDebiansMpich},
                "give srun --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH and its kin, and name "
                "the library in LD_PRELOAD if several are installed"};
  // Under srun with neither protocol, Open MPI would end the process.
  if (IsSet("PMIX_RANK")) {
    srun.libraries.insert(srun.libraries.begin(), kOpenMpi);
  } else if (IsSet("PMI_FD")) {
    srun.libraries.emplace_back(kOpenMpi);
  }
  return srun;
}

// Within a Slurm job, mpirun starts its daemons by srun, and the ranks inherit those variables. So
// the innermost launcher is looked for first.
std::optional<Launcher> Innermost() {
  const std::string advice =
      "use the launcher of the MPI that is installed, or put the launcher's own library on "
      "LD_LIBRARY_PATH";
  if (const std::optional<int> size = NumberIn("OMPI_COMM_WORLD_SIZE")) {
    return Launcher{Launcher::Kind::kOpenMpi, "Open MPI's mpirun", *size, {kOpenMpi}, advice};
  }
  const std::optional<int> tasks = NumberIn("SLURM_STEP_NUM_TASKS");
  // With -pmi-port, MPICH's launcher tells only how many processes this machine has.
  const std::optional<int> neighbours = NumberIn("MPI_LOCALNRANKS");
  // srun --mpi=pmi2 sets PMI_SIZE too.
  if (tasks && !neighbours) return Srun(NumberIn("PMI_SIZE").value_or(*tasks));
  for (const char* variable : {"PMI_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"}) {
    if (const std::optional<int> size = NumberIn(variable)) {
      return Launcher{Launcher::Kind::kMpich, "mpiexec", *size, {kMpich, kDebiansMpich}, advice};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Launcher> FindLauncher() {
  const std::optional<Launcher> launcher = Innermost();
  return launcher && (launcher->size > 1 || IsSet("PMI_PORT")) ? launcher : std::nullopt;
}

}  // namespace argand::mpi
