#include "tests/conformance/bundle/recorder.h"

#include <deque>
#include <filesystem>

#include "absl/strings/str_replace.h"

#include "runtime/artifact/schema_generated.h"
#include "support/file.h"
#include "support/status.h"
#include "tests/conformance/bundle/tolerances.h"

namespace argand::conformance {
namespace {

// Consecutive steps of one entry point.
struct Case {
  Artifact artifact;
  size_t entry;
  // Empty for the initial state.
  NamedArrays start;
  std::vector<NamedArrays> inputs;
  std::vector<NamedArrays> outputs;
  NamedArrays end;
};

// One tensor of each step, along a new first axis or else along the one that it has.
Array Join(const std::vector<NamedArrays>& steps, const std::string& name, bool new_axis) {
  const Array& first = steps.front().at(name);
  Shape shape = first.shape();
  if (new_axis || shape.empty()) shape.insert(shape.begin(), 1);
  shape.front() *= std::ssize(steps);
  Array joined(first.dtype(), shape);
  auto next = joined.bytes().begin();
  for (const NamedArrays& step : steps) next = std::ranges::copy(step.at(name).bytes(), next).out;
  return joined;
}

// The outputs of all steps, stacked as argand-run does, and the state after them.
NamedArrays Results(const std::vector<NamedArrays>& outputs, NamedArrays state) {
  for (const auto& [name, first] : outputs.front()) state[name] = Join(outputs, name, true);
  return state;
}

absl::StatusOr<NamedArrays> ReplayOnGpu(const Case& recorded) {
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open({.kind = DeviceKind::kCuda}));
  ARGAND_ASSIGN_OR_RETURN(const auto runner, Runner::Create(recorded.artifact, device));
  ARGAND_RETURN_IF_ERROR(runner->WriteState(recorded.start));
  const std::string& entry = recorded.artifact.signature().entries[recorded.entry].name;
  std::vector<NamedArrays> outputs;
  for (const NamedArrays& inputs : recorded.inputs) {
    ARGAND_ASSIGN_OR_RETURN(outputs.emplace_back(), runner->Run(inputs, entry));
  }
  ARGAND_ASSIGN_OR_RETURN(NamedArrays state, runner->ReadState());
  return Results(outputs, std::move(state));
}

bool CallsLibraries(const Case& recorded) {
  return std::ranges::any_of(recorded.artifact.program().entries[recorded.entry]->nodes,
                             [](const auto& node) { return !node->work.AsCudaKernel(); });
}

absl::Status Write(const Case& recorded, double cpu_tolerance, const std::string& name) {
  const Signature& signature = recorded.artifact.signature();
  const EntrySignature& entry = signature.entries[recorded.entry];
  NamedArrays data, tolerances;
  for (const BufferSignature& buffer : entry.buffers) {
    if (buffer.role == BufferRole::kInput)
      data[buffer.name] = Join(recorded.inputs, buffer.name, false);
  }
  const NamedArrays expected = Results(recorded.outputs, recorded.end);
  if (expected.empty()) return absl::OkStatus();

  std::string arguments =
      absl::StrCat("step.argand\n--entry=", entry.name, "\n--steps=", recorded.inputs.size(),
                   "\n--rtol=0\n--atol=0\n");
  if (signature.target == DeviceKind::kCpu) {
    absl::StrAppend(&arguments, "--ptol=", cpu_tolerance, "\n");
  } else {
    ARGAND_ASSIGN_OR_RETURN(tolerances, MeasureTolerances(expected, CallsLibraries(recorded),
                                                          [&] { return ReplayOnGpu(recorded); }));
  }
  const std::string folder = absl::StrCat(CasesFolder(signature.target), "/", name);
  std::filesystem::create_directories(folder);
  const auto attach = [&](const std::string& flag, const NamedArrays& tensors) {
    if (tensors.empty()) return absl::OkStatus();
    absl::StrAppend(&arguments, "--", flag, "=", flag, ".safetensors\n");
    return WriteSafetensors(absl::StrCat(folder, "/", flag, ".safetensors"), tensors);
  };
  ARGAND_RETURN_IF_ERROR(attach("state", recorded.start));
  ARGAND_RETURN_IF_ERROR(attach("data", data));
  ARGAND_RETURN_IF_ERROR(attach("expect", expected));
  ARGAND_RETURN_IF_ERROR(attach("tolerances", tolerances));
  ARGAND_RETURN_IF_ERROR(recorded.artifact.Save(folder + "/step.argand"));
  return WriteFileAtomically(folder + "/arguments", arguments);
}

// What the running test has done so far.
struct Journal : testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    // For a test that compares in a way of its own.
    constexpr double kUnstatedTolerance = 1e-5;
    const std::string name =
        absl::StrReplaceAll(absl::StrCat(test.test_suite_name(), ".", test.name()),
                            {{"/Cuda", ""}, {"/Cpu", ""}, {"/", "."}});
    for (size_t number = 0; number < cases.size() && test.result()->Passed(); ++number) {
      EXPECT_EQ(Write(cases[number], tolerance.value_or(kUnstatedTolerance),
                      absl::StrCat(name, ".", number)),
                absl::OkStatus());
    }
    cases.clear();
    tolerance.reset();
  }

  std::deque<Case> cases;
  std::optional<double> tolerance;
};

// GoogleTest owns it.
Journal* const kJournal = [] {
  auto* journal = new Journal;
  testing::UnitTest::GetInstance()->listeners().Append(journal);
  return journal;
}();

class Recorder : public Runner {
 public:
  Recorder(Artifact artifact, std::unique_ptr<Runner> runner, std::unique_ptr<Runner> interpreter)
      : artifact_(std::move(artifact)),
        runner_(std::move(runner)),
        interpreter_(std::move(interpreter)) {}

  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs, const std::string& entry) override {
    ARGAND_ASSIGN_OR_RETURN(const size_t number, artifact_.FindEntry(entry));
    NamedArrays& held = inputs_[number];
    for (const auto& [name, value] : inputs) held[name] = value;
    // A step that fails changes nothing, so the case goes on without it.
    ARGAND_ASSIGN_OR_RETURN(NamedArrays actual, runner_->Run(inputs, entry));

    if (open_ == nullptr || open_->entry != number) {
      open_ = &kJournal->cases.emplace_back(Case{artifact_, number});
      if (!is_initial_) {
        ARGAND_ASSIGN_OR_RETURN(open_->start, InterpretedState());
      }
    }
    is_initial_ = false;
    ARGAND_ASSIGN_OR_RETURN(NamedArrays expected, interpreter_->Run(held, entry));
    open_->inputs.push_back(held);
    open_->outputs.push_back(std::move(expected));
    ARGAND_ASSIGN_OR_RETURN(open_->end, InterpretedState());
    return actual;
  }

  absl::StatusOr<NamedArrays> ReadState() override { return runner_->ReadState(); }

  absl::Status WriteState(const NamedArrays& values) override {
    ARGAND_RETURN_IF_ERROR(runner_->WriteState(values));
    open_ = nullptr;
    is_initial_ = false;
    return interpreter_->WriteState(values);
  }

 private:
  // An artifact has no state that none of its entry points uses.
  absl::StatusOr<NamedArrays> InterpretedState() {
    ARGAND_ASSIGN_OR_RETURN(NamedArrays all, interpreter_->ReadState());
    NamedArrays used;
    for (const EntrySignature& entry : artifact_.signature().entries) {
      for (const BufferSignature& buffer : entry.buffers) {
        if (buffer.role == BufferRole::kState) used.insert(all.extract(buffer.name));
      }
    }
    return used;
  }

  Artifact artifact_;
  std::unique_ptr<Runner> runner_;
  std::unique_ptr<Runner> interpreter_;
  // Each entry point keeps its inputs until they are replaced.
  std::map<size_t, NamedArrays> inputs_;
  Case* open_ = nullptr;
  bool is_initial_ = true;
};

}  // namespace

const char* CasesFolder(DeviceKind kind) {
  return std::getenv(kind == DeviceKind::kCuda ? "ARGAND_BUNDLE_DIR" : "ARGAND_AARCH64_DIR");
}

std::unique_ptr<Runner> RecordCases(Artifact artifact, std::unique_ptr<Runner> runner,
                                    std::unique_ptr<Runner> interpreter) {
  return std::make_unique<Recorder>(std::move(artifact), std::move(runner), std::move(interpreter));
}

void NoteTolerance(double tolerance) {
  kJournal->tolerance = std::max(kJournal->tolerance.value_or(0), tolerance);
}

}  // namespace argand::conformance
