#include "tools/argand_run.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <iostream>
#include <sstream>

#include "runtime/data/safetensors.h"
#include "runtime/ranks.h"
#include "runtime/step.h"
#include "support/file.h"
#include "support/status.h"
#include "tools/argand_run_data.h"
#include "tools/argand_run_profile.h"
#include "tools/argand_run_report.h"
#include "tools/finite/check.h"
#include "tools/flags.h"

namespace argand {
namespace {

constexpr const char* kUsage = R"(Usage: argand-run M.argand [flags]

Replays a compiled step on the CPU or on the first GPU, whichever it was compiled for.
An artifact holds native code: trust it as you would a program.

  argand-run mlp.argand --data train.safetensors --steps 1000 --save weights.safetensors

S, D, E and T are each a safetensors file, a directory of NAME.npy files, or one .npy file where
there is only one tensor to give. State and data are converted to the step's dtypes, unless
that would lose a fraction or an imaginary part.

)";

// How many steps have their scalar outputs printed, besides the first.
constexpr int64_t kPrintedSteps = 10;

struct Options {
  std::string artifact;
  std::string entry;
  std::string state;
  std::string data;
  int64_t steps = 1;
  std::string outputs;
  std::string save;
  std::string expect;
  Tolerance tolerance;
  std::string tolerances;
  int64_t threads = 0;
  bool no_graph = false;
  std::string profile;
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
       "axis 0. Each input wraps around on its own."},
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
      {"--check-finite", "", &options.check_finite,
       "Stop at the first step that puts a NaN or an infinity in an output or\n"
       "the state, and name the kernel and the source line that made it."},
      {"--inspect", "", &options.inspect,
       "Print the target, signature, kernels and memory. Needs no device."},
      {"--help", "", &options.help, "Print this."},
  };
}

std::vector<BufferSignature> BuffersOf(const Step& step, BufferRole role) {
  std::vector<BufferSignature> buffers = step.signature().buffers;
  std::erase_if(buffers, [&](const BufferSignature& buffer) { return buffer.role != role; });
  return buffers;
}

absl::Status LoadState(const std::string& path, State& state) {
  const std::vector<BufferSignature> buffers = state.buffers();
  ARGAND_ASSIGN_OR_RETURN(const NamedArrays values, ReadAndConvert(path, buffers));
  ARGAND_RETURN_IF_ERROR(WithContext(state.WriteAll(values), path));
  const auto absent = std::ranges::find_if(
      buffers, [&](const BufferSignature& buffer) { return !values.contains(buffer.name); });
  if (absent != buffers.end()) {
    std::cerr << "argand-run: note: " << path << " gives " << values.size() << " of the "
              << buffers.size() << " state tensors; '" << absent->name << "' is not among them\n";
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Batches>> LoadData(const Options& options, const Step& step) {
  const std::vector<BufferSignature> inputs = BuffersOf(step, BufferRole::kInput);
  std::vector<Batches> all;
  if (options.data.empty()) {
    if (inputs.empty() || options.steps == 0) return all;
    return InvalidArgument("input '", inputs.front().name, "' (", inputs.front().type_name(),
                           ") needs --data");
  }
  ARGAND_ASSIGN_OR_RETURN(NamedArrays data, ReadAndConvert(options.data, inputs));
  for (const BufferSignature& input : inputs) {
    auto tensor = data.extract(input.name);
    if (!tensor) {
      return InvalidArgument(options.data, ": there is no tensor for input '", input.name, "' (",
                             input.type_name(), ")");
    }
    absl::StatusOr<Batches> batches = Batches::Split(input, std::move(tensor.mapped()));
    ARGAND_RETURN_IF_ERROR(WithContext(batches.status(), options.data));
    all.push_back(*std::move(batches));
  }
  return all;
}

// Room for every output of every step.
absl::StatusOr<NamedArrays> NewStacks(const Step& step, int64_t steps) {
  NamedArrays stacks;
  for (BufferSignature& output : BuffersOf(step, BufferRole::kOutput)) {
    output.shape.insert(output.shape.begin(), steps);
    if (!CheckedByteSize(output.dtype, output.shape)) {
      return InvalidArgument("output '", output.name, "' would stack to ", output.type_name());
    }
    stacks.emplace(output.name, Array(output.dtype, output.shape));
  }
  return stacks;
}

absl::Status StackOutputs(const Step& step, int64_t index, NamedArrays& stacks) {
  for (auto& [name, stack] : stacks) {
    ARGAND_ASSIGN_OR_RETURN(const Array value, step.ReadOutput(name));
    std::ranges::copy(value.bytes(), stack.bytes().begin() + index * value.bytes().size());
  }
  return absl::OkStatus();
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
    ARGAND_RETURN_IF_ERROR(profile ? profile->Replay(step) : step.Replay());
    return finite ? finite->AfterReplay() : absl::OkStatus();
  }

  std::optional<Profile> profile;
  std::optional<finite::Check> finite;
};

// Gives the seconds that the steps took, with their copies in and out but without the capture.
absl::StatusOr<double> Replay(const Options& options, Step& step, Instruments& instruments,
                              NamedArrays& stacks) {
  ARGAND_ASSIGN_OR_RETURN(std::vector<Batches> inputs, LoadData(options, step));
  if (instruments.finite && options.steps > 0) ARGAND_RETURN_IF_ERROR(instruments.finite->Start());
  ARGAND_RETURN_IF_ERROR(step.Synchronize());
  const bool prints = options.outputs.empty() && options.expect.empty();
  const int64_t period = (options.steps - 1) / kPrintedSteps + 1;
  const int rank = options.group ? options.group->rank() : 0;
  const int ranks = options.group ? options.group->size() : 1;
  const auto run = [&](int64_t index) {
    for (Batches& input : inputs) ARGAND_RETURN_IF_ERROR(input.Feed(step, index * ranks + rank));
    ARGAND_RETURN_IF_ERROR(instruments.Replay(step));
    const bool last = index + 1 == options.steps;
    if (last) ARGAND_RETURN_IF_ERROR(step.Synchronize());
    if (prints && (index == 0 || last || (index + 1) % period == 0)) {
      ARGAND_RETURN_IF_ERROR(PrintScalars(step, index));
    }
    return StackOutputs(step, index, stacks);
  };
  const auto start = std::chrono::steady_clock::now();
  for (int64_t index = 0; index < options.steps; ++index) {
    // A GPU may report a bad index some steps late.
    if (const absl::Status status = run(index); !status.ok()) {
      return WithContext(status, absl::StrCat("stopped at step ", index + 1));
    }
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

absl::Status CheckResults(const Options& options, const NamedArrays& results) {
  std::vector<std::string> names;
  for (const auto& [name, value] : results) names.push_back(name);
  ARGAND_ASSIGN_OR_RETURN(const NamedArrays expected, ReadTensors(options.expect, names));
  Tolerance tolerance = options.tolerance;
  if (!options.tolerances.empty()) {
    ARGAND_ASSIGN_OR_RETURN(tolerance.of_elements, ReadTensors(options.tolerances, names));
  }
  ARGAND_RETURN_IF_ERROR(WithContext(Compare(results, expected, tolerance), options.expect));
  std::cout << "all " << expected.size() << " tensors in " << options.expect << " agree\n";
  return absl::OkStatus();
}

absl::Status DeliverResults(const Options& options, const State& state, NamedArrays stacks) {
  NamedArrays final_state;
  if (!options.save.empty() || !options.expect.empty()) {
    ARGAND_ASSIGN_OR_RETURN(final_state, state.ReadAll());
  }
  // Neither file is lost to a mistake in the other's path.
  absl::Status written;
  if (!options.save.empty()) written.Update(WriteSafetensors(options.save, final_state));
  if (!options.outputs.empty()) written.Update(WriteSafetensors(options.outputs, stacks));
  if (!written.ok() || options.expect.empty()) return written;
  stacks.merge(final_state);
  return CheckResults(options, stacks);
}

// Under mpirun, rank 0 reads the state and prints, and writes the files that all ranks name.
absl::Status JoinRanks(const Artifact& artifact, Options& options) {
  ARGAND_ASSIGN_OR_RETURN(const size_t entry, artifact.FindEntry(options.entry));
  const bool is_parallel = artifact.signature().entries[entry].bytes_communicated > 0;
  // Any step joins if it can, since a data-parallel one beside it would wait for ever.
  const absl::StatusOr<std::shared_ptr<Group>> group = JoinMpi();
  if (!group.ok() || !*group) return is_parallel ? group.status() : absl::OkStatus();
  ARGAND_ASSIGN_OR_RETURN(const bool any_is, OnAnyRank(**group, is_parallel));
  if (!any_is) {
    std::cerr << "argand-run: note: the step is not data-parallel, so each process runs alone\n";
    return absl::OkStatus();
  }
  ARGAND_RETURN_IF_ERROR(CheckSameProgram(**group, artifact, entry));
  options.group = *group;
  for (std::string* path : {&options.save, &options.outputs, &options.profile}) {
    ARGAND_ASSIGN_OR_RETURN(*path, OwnPath(*options.group, *path));
  }
  if (options.group->rank() == 0) return absl::OkStatus();
  options.state.clear();
  options.expect.clear();
  std::cout.rdbuf(new std::stringbuf());
  return absl::OkStatus();
}

absl::Status Run(Options options) {
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact, Artifact::Load(options.artifact));
  if (options.inspect) {
    std::cout << Describe(artifact);
    return absl::OkStatus();
  }
  const bool use_graph = !options.no_graph && options.profile.empty() && !options.check_finite;
  ARGAND_RETURN_IF_ERROR(JoinRanks(artifact, options));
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
  if (!options.state.empty()) ARGAND_RETURN_IF_ERROR(LoadState(options.state, state));

  NamedArrays stacks;
  if (!options.outputs.empty() || !options.expect.empty()) {
    ARGAND_ASSIGN_OR_RETURN(stacks, NewStacks(*step, options.steps));
  }
  ARGAND_ASSIGN_OR_RETURN(const size_t position, artifact.FindEntry(options.entry));
  const schema::EntryT& entry = *artifact.program().entries[position];
  Instruments instruments;
  if (!options.profile.empty()) instruments.profile.emplace(artifact.program(), entry);
  if (options.check_finite)
    instruments.finite.emplace(artifact.program(), entry, state, *step, options.group.get());
  ARGAND_ASSIGN_OR_RETURN(const double seconds, Replay(options, *step, instruments, stacks));
  std::cout << DescribeRun(device.name(), options.steps, seconds);
  absl::Status status = DeliverResults(options, state, std::move(stacks));
  if (instruments.profile) {
    std::cout << instruments.profile->Table();
    status.Update(WriteFileAtomically(options.profile, instruments.profile->Trace(device.name())));
  }
  return status;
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
  const absl::Status status = Run(options);
  if (!status.ok()) std::cerr << "argand-run: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace argand
