// Joins the processes that a launcher has started, and leaves them at exit.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "absl/strings/numbers.h"

#include "runtime/mpi/launcher.h"
#include "runtime/mpi/mpi_group.h"
#include "runtime/patience.h"
#include "support/status.h"

namespace argand {
namespace mpi {
namespace {

absl::StatusOr<Group::Seconds> ReadTimeout() {
  const char* const text = std::getenv(kTimeoutVariable);
  if (text == nullptr || *text == '\0') return Group::kDefaultTimeout;
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds > 0) {
    return Group::Seconds(seconds);
  }
  return InvalidArgument(kTimeoutVariable, " must be a positive number of seconds, but is '", text,
                         "'");
}

[[noreturn]] void ExitWith(const absl::Status& failure) {
  std::fprintf(stderr, "argand: %s\n", std::string(failure.message()).c_str());
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

// MPI's first and last calls cannot be given up, and must be made by the program's own thread. So
// this ends the process, unless the result is destroyed in time.
std::jthread ExitAfter(Group::Seconds timeout, const char* deed) {
  return StartWatchdog([=, patience = Patience()]() mutable {
    if (patience.Waited() >= timeout) ExitWith(TimeoutError(timeout, deed, kTimeoutSetting));
  });
}

// What the process does as it exits.
struct Departure {
  Api mpi;
  std::shared_ptr<MpiGroup> group;
  pid_t process = getpid();

  static void Run(int exit_status, void* argument) {
    const Departure& self = *static_cast<Departure*>(argument);
    if (getpid() != self.process) return;
    int is_over = 0;
    self.mpi.Finalized(&is_over);
    if (is_over != 0) return;
    // The launcher may end the process while it waits.
    std::fflush(nullptr);
    const absl::StatusOr<bool> finalizes = self.group->Leave(/*has_succeeded=*/exit_status == 0);
    if (!finalizes.ok()) ExitWith(finalizes.status());
    if (!*finalizes) return;
    const std::jthread limit = ExitAfter(self.group->timeout(), "exit");
    self.mpi.Finalize();
  }
};

// Each process would otherwise take itself for the only rank, and write the same files.
absl::Status NotConnected(const Launcher& launcher, absl::string_view reason) {
  return absl::FailedPreconditionError(absl::StrCat(launcher.name, " has started ", launcher.size,
                                                    " processes, but ", reason, "; ",
                                                    launcher.advice));
}

absl::StatusOr<std::shared_ptr<Group>> Join(const Launcher& launcher) {
  ARGAND_ASSIGN_OR_RETURN(const Group::Seconds timeout, ReadTimeout());
  const absl::StatusOr<Api> loaded = Api::Load(launcher.libraries);
  if (!loaded.ok()) return NotConnected(launcher, loaded.status().message());
  const Api& mpi = *loaded;
  const std::jthread limit = ExitAfter(timeout, "join");
  int was_initialized = 0, level = 0, rank = 0, size = 0, local_rank = 0;
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Initialized(&was_initialized)));
  if (was_initialized == 0) {
    ARGAND_RETURN_IF_ERROR(
        mpi.Check(mpi.Init_thread(nullptr, nullptr, Api::kThreadSerialized, &level)));
  }
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_size(mpi.world, &size)));
  if (size < launcher.size) {
    return NotConnected(launcher, absl::StrCat(mpi.name, " has connected only ", size));
  }
  // A copy keeps our messages apart from the program's own.
  Handle all = 0, neighbours = 0;
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_dup(mpi.world, &all)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_set_errhandler(all, mpi.errors_return)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_rank(all, &rank)));
  ARGAND_RETURN_IF_ERROR(
      mpi.Check(mpi.Comm_split_type(all, mpi.shared_memory, rank, mpi.no_info, &neighbours)));
  ARGAND_RETURN_IF_ERROR(mpi.Check(mpi.Comm_rank(neighbours, &local_rank)));
  static Departure& departure =
      *new Departure{mpi, std::make_shared<MpiGroup>(mpi, all, rank, size, local_rank)};
  departure.group->set_timeout(timeout);
  if (was_initialized == 0) on_exit(Departure::Run, &departure);
  return size > 1 ? departure.group : nullptr;
}

}  // namespace
}  // namespace mpi

absl::StatusOr<std::shared_ptr<Group>> JoinMpi() {
  const std::optional<mpi::Launcher> launcher = mpi::FindLauncher();
  if (!launcher) return nullptr;
  static const auto& group = *new absl::StatusOr<std::shared_ptr<Group>>(mpi::Join(*launcher));
  return group;
}

}  // namespace argand
