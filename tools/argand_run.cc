#include "tools/argand_run.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <csignal>
#include <iostream>
#include <sstream>

#include "runtime/mpi/launcher.h"
#include "runtime/ranks.h"
#include "runtime/step.h"
#include "runtime/stop_signals.h"
#include "support/file.h"
#include "support/status.h"
#include "tools/argand_run_data.h"
#include "tools/argand_run_report.h"
#include "tools/argand_run_results.h"
#include "tools/argand_run_scaling.h"
#include "tools/finite/check.h"
#include "tools/flags.h"

namespace argand {
namespace {

constexpr const char* kUsage = R"(Usage: argand-run M.argand [flags]

Replays a compiled step on the CPU or on the first GPU, whichever it was compiled for.
An artifact holds native code: trust it as you would a program.

  argand-run mlp.argand --data train.safetensors --steps 1000 --save weights.safetensors

S, D, E and T are each a safetensors or .npz file, a directory of NAME.npy files, or one .npy file
where there is only one tensor to give. State and data are converted to the step's dtypes, unless
that would lose a fraction or an imaginary part.

After SIGINT, SIGTERM or SIGHUP it finishes the step, writes its files, and exits with 128 plus
the signal's number. A second signal ends it at once.

)";

// How many steps have their scalar outputs printed, besides the first.
constexpr int64_t kPrintedSteps = 10;

struct Options : ResultOptions {
  std::string artifact;
  std::string entry;
  std::string state;
  std::string data;
  int64_t steps = 1;
  int64_t threads = 0;
  bool no_graph = false;
  std::string profile;
  int64_t cores = 0;
  bool check_finite = false;
  bool inspect = false;
  bool help = false;
  // Set by no flag.
  std::shared_ptr<Group> group;
};

std::vector<Flag> FlagsFor(Options& options) {
  return {
      {"--entry", "NAME", &options.entry, "The entry point to run (default: the first)."},
      {"--state", "S", &options.state,
       "State to start from, by name. The rest keeps its initial value."},
      {"--data", "D", &options.data,
       "One tensor for each input, by name, with its batches concatenated along\n"
       "axis 0. Inputs have equally many, which wrap around, or just one."},
      {"--steps", "N", &options.steps, "How many times to replay (default: 1)."},
      {"--outputs", "O", &options.outputs,
       "Write each output, stacked over the steps, as safetensors. Without this,\n"
       "the scalar outputs of a few steps are printed."},
      {"--save", "S2", &options.save, "Write the final state as safetensors."},
      {"--expect", "E", &options.expect,
       "Compare these tensors, by name, with the stacked outputs and the final\n"
       "state, and fail if |actual - expected| > atol + rtol |expected|."},
      {"--rtol", "X", &options.tolerance.relative, "For --expect (default: 1e-5)."},
      {"--atol", "X", &options.tolerance.absolute, "For --expect (default: 1e-8)."},
      {"--ptol", "X", &options.tolerance.of_peak,
       "For --expect: also allow X times the tensor's largest |expected|."},
      {"--tolerances", "T", &options.tolerances,
       "For --expect: tensors, by name, that allow each element so much more."},
      {"--threads", "N", &options.threads, "CPU threads (default: one for each usable core)."},
      {"--no-graph", "", &options.no_graph, "Run the nodes one by one; the bits are the same."},
      {"--profile", "T.json", &options.profile,
       "Print each kernel's time, and write a trace that Perfetto opens."},
      {"--cores", "N", &options.cores,
       "Time each task on one thread, and estimate what the plan allows on N cores."},
      {"--check-finite", "", &options.check_finite,
       "Stop at the first step that puts a NaN or an infinity in an output or\n"
       "the state, and name the kernel and the source line that made it."},
      {"--inspect", "", &options.inspect,
       "Print the target, signature, kernels and memory. Needs no device."},
      {"--help", "", &options.help, "Print this."},
  };
}

// Before any work, which a path that cannot be written would lose.
absl::Status CheckPaths(const Options& options) {
  // Each that is written comes before those that are read.
  const std::vector<std::pair<const char*, std::string>> paths = {
      {"--save", options.save},       {"--outputs", options.outputs},
      {"--profile", options.profile}, {"the artifact", options.artifact},
      {"--state", options.state},     {"--data", options.data},
      {"--expect", options.expect},   {"--tolerances", options.tolerances}};
  constexpr size_t kWritten = 3;
  // A checkpoint may be carried on in place, since nothing in it is lost.
  const bool resumes = AreOneFile(options.save, options.state) &&
                       !options.state.ends_with(".npz") && !options.state.ends_with(".npy");
  for (size_t i = 0; i < kWritten; ++i) {
    const auto& [flag, path] = paths[i];
    if (path.empty()) continue;
    ARGAND_RETURN_IF_ERROR(CheckWritable(path));
    for (size_t j = i + 1; j < (i == 0 && resumes ? kWritten : paths.size()); ++j) {
      if (!AreOneFile(path, paths[j].second)) continue;
      return InvalidArgument(flag, " and ", paths[j].first, " name one file, ", path);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<LoadedState> LoadState(const Options& options, State& state) {
  // Only rank 0 has the values at first.
  if (options.group && options.group->rank() != 0) return LoadedState();
  if (options.state.empty()) return LoadedState{.absent = state.buffers()};
  ARGAND_ASSIGN_OR_RETURN(LoadedState loaded, LoadSomeState(state, options.state));
  const auto note = [&]() -> auto& { return std::cerr << "argand-run: note: " << options.state; };
  if (!loaded.absent.empty()) {
    const size_t all = state.buffers().size();
    note() << " gives " << all - loaded.absent.size() << " of the " << all << " state tensors; '"
           << loaded.absent.front().name << "' is not among them\n";
  }
  if (!loaded.extras.left_out.empty() && !options.save.empty()) {
    note() << " has '" << loaded.extras.left_out.front() << "', which safetensors cannot hold\n";
  }
  return loaded;
}

absl::StatusOr<std::vector<Batches>> LoadData(const Options& options, const Step& step) {
  const std::vector<BufferSignature> inputs = BuffersOf(step, BufferRole::kInput);
  if (!options.data.empty()) return Batches::Read(options.data, inputs);
  if (inputs.empty() || options.steps == 0) return std::vector<Batches>();
  return InvalidArgument("input '", inputs.front().name, "' (", inputs.front().type_name(),
                         ") needs --data");
}

absl::Status PrintScalars(const Step& step, int64_t index) {
  std::string line;
  for (const BufferSignature& output : BuffersOf(step, BufferRole::kOutput)) {
    if (ElementCount(output.shape) != 1) continue;
    ARGAND_ASSIGN_OR_RETURN(const Array value, step.ReadOutput(output.name));
    absl::StrAppend(&line, "  ", output.name, " ", FormatElement(value, 0));
  }
  if (!line.empty()) std::cout << "step " << index + 1 << line << '\n' << std::flush;
  return absl::OkStatus();
}

// What watches the replays, if the flags ask for it.
struct Instruments {
  absl::Status Replay(Step& step) {
    ARGAND_RETURN_IF_ERROR(tasks     ? tasks->Replay(step)
                           : profile ? profile->Replay(step)
                                     : step.Replay());
    return finite ? finite->AfterReplay() : absl::OkStatus();
  }

  std::optional<Profile> profile;
  std::optional<TaskProfile> tasks;
  std::optional<finite::Check> finite;
};

struct Progress {
  int64_t steps = 0;
  // With the copies in and out, but without the capture.
  double seconds = 0;
};

// Makes all the steps, or those until a signal.
absl::StatusOr<Progress> Replay(const Options& options, const State& state, Step& step,
                                std::vector<Batches> inputs, Instruments& instruments,
                                StopSignals& stop, Results& results) {
  const bool prints = options.outputs.empty() && options.expect.empty();
  const int64_t period = (options.steps - 1) / kPrintedSteps + 1;
  const int rank = options.group ? options.group->rank() : 0;
  const int ranks = options.group ? options.group->size() : 1;
  const auto run = [&](int64_t index) {
    for (Batches& input : inputs) ARGAND_RETURN_IF_ERROR(input.Feed(step, index * ranks + rank));
    ARGAND_RETURN_IF_ERROR(instruments.Replay(step));
    ARGAND_RETURN_IF_ERROR(stop.Poll(state));
    const bool last = index + 1 == options.steps || stop.signal() != 0;
    if (last) ARGAND_RETURN_IF_ERROR(step.Synchronize());
    if (prints && (index == 0 || last || (index + 1) % period == 0)) {
      ARGAND_RETURN_IF_ERROR(PrintScalars(step, index));
    }
    return results.Collect(step);
  };
  const auto start = std::chrono::steady_clock::now();
  int64_t done = 0;
  for (; done < options.steps && stop.signal() == 0; ++done) {
    // A GPU may report a bad index some steps late.
    if (const absl::Status status = run(done); !status.ok()) {
      return WithContext(status, absl::StrCat("stopped at step ", done + 1));
    }
  }
  return Progress{done,
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

// Replays, and writes the files. Gives the exit status.
absl::StatusOr<int> Train(const Options& options, const Device& device, const State& state,
                          Step& step, Instruments& instruments, Results& results) {
  ARGAND_ASSIGN_OR_RETURN(std::vector<Batches> inputs, LoadData(options, step));
  if (instruments.finite && options.steps > 0) ARGAND_RETURN_IF_ERROR(instruments.finite->Start());
  ARGAND_RETURN_IF_ERROR(step.Synchronize());
  bool writes = !options.save.empty() || !options.outputs.empty() || !options.profile.empty();
  // Ctrl-C ends a `tee` too, and printing to it must not end this run before it has saved.
  if (writes) std::signal(SIGPIPE, SIG_IGN);
  if (options.group) {
    ARGAND_ASSIGN_OR_RETURN(writes, OnAnyRank(*options.group, writes));
  }
  // Ranks with nothing to save need not agree on where to stop.
  StopSignals stop(options.group.get(), /*enabled=*/writes || !options.group);
  stop.Dismiss();
  const absl::StatusOr<Progress> made =
      Replay(options, state, step, std::move(inputs), instruments, stop, results);
  if (absl::IsAborted(made.status())) {
    // Another rank has gone, and the state is that of the last whole step.
    state.Synchronize().IgnoreError();
    if (const absl::Status saved = results.Write(); !saved.ok())
      std::cerr << "argand-run: " << saved.message() << '\n';
  }
  ARGAND_ASSIGN_OR_RETURN(const Progress progress, made);
  std::cout << DescribeRun(device.name(), progress.steps, progress.seconds);
  absl::Status status = results.Write();
  if (instruments.tasks) std::cout << instruments.tasks->Table();
  if (instruments.profile) {
    std::cout << instruments.profile->Table();
    status.Update(WriteFileAtomically(options.profile, instruments.profile->Trace(device.name())));
  }
  if (progress.steps == options.steps) {
    ARGAND_RETURN_IF_ERROR(status);
    ARGAND_RETURN_IF_ERROR(results.CompareWithExpected());
    return 0;
  }
  std::cout << std::flush;
  if (!options.group || options.group->rank() == 0) {
    std::cerr << "argand-run: " << SignalName(stop.signal()) << " stopped the run after "
              << progress.steps << " of " << options.steps << " steps\n";
  }
  // A launcher kills all ranks once one exits with this status, so each waits for all the files.
  if (options.group) status.Update(FirstFailure(*options.group, status));
  ARGAND_RETURN_IF_ERROR(status);
  return 128 + stop.signal();
}

// Under mpirun, rank 0 reads the state and prints, and writes the files that all ranks name.
absl::Status JoinRanks(const Artifact& artifact, Options& options) {
  ARGAND_ASSIGN_OR_RETURN(const size_t entry, artifact.FindEntry(options.entry));
  const bool is_parallel = artifact.signature().entries[entry].bytes_communicated > 0;
  // Under Open MPI any step joins, so that a data-parallel one beside it is refused at once. The
  // tasks of other launchers are often unrelated, and MPI_Init may end them or wait for them.
  const std::optional<mpi::Launcher> launcher = mpi::FindLauncher();
  if (!is_parallel && (!launcher || launcher->kind != mpi::Launcher::Kind::kOpenMpi))
    return absl::OkStatus();
  const absl::StatusOr<std::shared_ptr<Group>> group = JoinMpi();
  if (!group.ok() || !*group) return is_parallel ? group.status() : absl::OkStatus();
  ARGAND_ASSIGN_OR_RETURN(const bool any_is, OnAnyRank(**group, is_parallel));
  if (!any_is) {
    std::cerr << "argand-run: note: the step is not data-parallel, so each process runs alone\n";
    // One that has finished waits for the others at exit, and a timeout would end them.
    (*group)->set_timeout(Group::Seconds::max());
    return absl::OkStatus();
  }
  ARGAND_RETURN_IF_ERROR(CheckSameProgram(**group, artifact, entry));
  options.group = *group;
  for (std::string* path : {&options.save, &options.outputs, &options.profile}) {
    ARGAND_ASSIGN_OR_RETURN(*path, OwnPath(*options.group, *path));
  }
  if (options.group->rank() == 0) return absl::OkStatus();
  options.expect.clear();
  std::cout.rdbuf(new std::stringbuf());
  return absl::OkStatus();
}

// Gives the exit status.
absl::StatusOr<int> Run(Options options) {
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact, Artifact::Load(options.artifact));
  if (options.inspect) {
    std::cout << Describe(artifact);
    return 0;
  }
  if (options.cores > 0) {
    constexpr int64_t kMostCores = 1024;
    if (options.cores > kMostCores) return InvalidArgument("--cores takes at most ", kMostCores);
    if (!options.profile.empty() || options.threads > 1) {
      return InvalidArgument(
          "--cores times the tasks on one thread, so it takes neither --profile nor --threads");
    }
    options.threads = 1;
  }
  const bool use_graph =
      !options.no_graph && options.profile.empty() && !options.check_finite && options.cores == 0;
  ARGAND_RETURN_IF_ERROR(JoinRanks(artifact, options));
  ARGAND_RETURN_IF_ERROR(CheckPaths(options));
  ARGAND_ASSIGN_OR_RETURN(
      const Device device,
      Device::Open({.kind = artifact.signature().target,
                    .threads = static_cast<int>(std::min<int64_t>(options.threads, INT_MAX)),
                    .group = options.group}));
  State state(device);
  absl::StatusOr<Step> step =
      Step::Create(artifact, state, {.entry = options.entry, .use_graph = use_graph});
  ARGAND_RETURN_IF_ERROR(WithContext(step.status(), options.artifact));
  // Before any file is read, so that a step that cannot fit is refused at once.
  ARGAND_RETURN_IF_ERROR(WithContext(step->Prepare(), options.artifact));
  ARGAND_ASSIGN_OR_RETURN(LoadedState loaded, LoadState(options, state));
  ARGAND_ASSIGN_OR_RETURN(Results results, Results::Prepare(options, device, state, *step,
                                                            options.steps, std::move(loaded)));

  ARGAND_ASSIGN_OR_RETURN(const size_t position, artifact.FindEntry(options.entry));
  const schema::EntryT& entry = *artifact.program().entries[position];
  Instruments instruments;
  if (!options.profile.empty()) instruments.profile.emplace(artifact.program(), entry);
  if (options.cores > 0) instruments.tasks.emplace(entry, static_cast<int>(options.cores));
  if (options.check_finite)
    instruments.finite.emplace(artifact.program(), entry, state, *step, options.group.get());
  return Train(options, device, state, *step, instruments, results);
}

}  // namespace

int RunCommandLine(std::span<char* const> arguments) {
  Options options;
  const std::vector<Flag> flags = FlagsFor(options);
  absl::StatusOr<std::vector<std::string>> files = ParseFlags(flags, arguments);
  if (options.help) {
    std::cout << kUsage << DescribeFlags(flags);
    return 0;
  }
  if (files.ok() && files->size() != 1) {
    files = InvalidArgument("expected one .argand file, but got ", files->size());
  }
  if (!files.ok()) {
    std::cerr << "argand-run: " << files.status().message() << "; see --help\n";
    return 2;
  }
  options.artifact = files->front();
  if (IsStandardOutput(options.save) || IsStandardOutput(options.outputs) ||
      IsStandardOutput(options.profile)) {
    std::cout.rdbuf(std::cerr.rdbuf());
  }
  const absl::StatusOr<int> status = Run(options);
  if (!status.ok()) std::cerr << "argand-run: " << status.status().message() << '\n';
  return status.value_or(1);
}

}  // namespace argand
