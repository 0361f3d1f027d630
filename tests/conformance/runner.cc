#include "tests/conformance/runner.h"

#include <cmath>
#include <deque>
#include <random>
#include <span>

#include "support/status.h"
#include "tests/conformance/bundle/recorder.h"
#include "tests/ir/test_module.h"

namespace argand::conformance {
namespace {

class Interpreted : public Runner {
 public:
  explicit Interpreted(ir::TestModule module) : module_(std::move(module)) {}

  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs, const std::string& entry) override {
    return module_.Run(inputs, entry);
  }
  absl::StatusOr<NamedArrays> ReadState() override { return module_.state(); }
  absl::Status WriteState(const NamedArrays& values) override {
    for (const auto& [name, value] : values) module_.state()[name] = value;
    return absl::OkStatus();
  }

 private:
  ir::TestModule module_;
};

// Host memory for an output, between margins that show a stray store. The stand-in GPU checks its
// own accesses.
class Fenced {
 public:
  explicit Fenced(const BufferSignature& output)
      : output_(output), bytes_(output.bytes() + 2 * kMargin, kPattern) {}

  absl::Status BindTo(Step& step) {
    return step.BindOutput(output_.name, {&bytes_[kMargin], output_.dtype, output_.shape});
  }

  absl::Status Check() const {
    const std::span all(bytes_);
    const auto patterns = std::ranges::count(all.first(kMargin), kPattern) +
                          std::ranges::count(all.last(kMargin), kPattern);
    if (patterns == 2 * kMargin) return absl::OkStatus();
    return absl::InternalError("a kernel wrote beside " + output_.name);
  }

 private:
  static constexpr int64_t kMargin = 256;
  static constexpr uint8_t kPattern = 0xA5;

  BufferSignature output_;
  std::vector<uint8_t> bytes_;
};

class Replayed : public Runner {
 public:
  Replayed(Artifact artifact, State state, bool use_graph, bool fences)
      : artifact_(std::move(artifact)),
        state_(std::move(state)),
        use_graph_(use_graph),
        fences_(fences) {}

  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs, const std::string& entry) override {
    if (!steps_.contains(entry)) {
      ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact_, state_, {entry, use_graph_}));
      for (const BufferSignature& output : step.signature().buffers) {
        if (!fences_ || output.role != BufferRole::kOutput) continue;
        ARGAND_RETURN_IF_ERROR(fenced_.emplace_back(output).BindTo(step));
      }
      steps_.emplace(entry, std::move(step));
    }
    Step& step = steps_.at(entry);
    for (const BufferSignature& input : step.signature().buffers) {
      if (input.role != BufferRole::kInput || !inputs.contains(input.name)) continue;
      ARGAND_RETURN_IF_ERROR(step.SetInput(input.name, inputs.at(input.name)));
    }
    ARGAND_RETURN_IF_ERROR(step.Replay());
    ARGAND_RETURN_IF_ERROR(step.Synchronize());
    for (const Fenced& output : fenced_) ARGAND_RETURN_IF_ERROR(output.Check());
    NamedArrays outputs;
    for (const BufferSignature& output : step.signature().buffers) {
      if (output.role != BufferRole::kOutput) continue;
      ARGAND_ASSIGN_OR_RETURN(outputs[output.name], step.ReadOutput(output.name));
    }
    return outputs;
  }
  absl::StatusOr<NamedArrays> ReadState() override { return state_.ReadAll(); }
  absl::Status WriteState(const NamedArrays& values) override { return state_.WriteAll(values); }

 private:
  Artifact artifact_;
  State state_;
  bool use_graph_, fences_;
  std::deque<Fenced> fenced_;
  std::map<std::string, Step> steps_;
};

bool IsClose(double actual, double expected, double bound) {
  return actual == expected || std::abs(actual - expected) <= bound ||
         (std::isnan(actual) && std::isnan(expected));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, Engine engine) {
  return stream << std::array{"Interpreter", "Cpu", "Cuda"}[static_cast<size_t>(engine)];
}

std::vector<Engine> CompiledEngines() {
  if (ARGAND_HAS_CUDA) return {Engine::kCpu, Engine::kCuda};
  return {Engine::kCpu};
}

std::vector<Engine> AllEngines() {
  std::vector<Engine> engines = CompiledEngines();
  engines.insert(engines.begin(), Engine::kInterpreter);
  return engines;
}

absl::StatusOr<std::unique_ptr<Runner>> Runner::Create(Engine engine, const Program& program,
                                                       const RunOptions& options) {
  if (engine == Engine::kInterpreter) {
    ARGAND_ASSIGN_OR_RETURN(const std::string text, program.ToMlir());
    const std::string policy = NameOf(options.precision);
    const std::string passes = absl::StrCat(
        "infer-dtypes", policy.empty() ? "" : "{precision=" + policy + "}", ",func.func(autodiff)");
    ARGAND_ASSIGN_OR_RETURN(ir::TestModule module, ir::TestModule::Parse(text, passes));
    return std::make_unique<Interpreted>(std::move(module));
  }
  const DeviceKind kind = engine == Engine::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu;
  ARGAND_ASSIGN_OR_RETURN(const Device device,
                          Device::Open({.kind = kind, .threads = options.threads}));
  CompileOptions compile = CompileOptions::For(device);
  compile.precision = options.precision;
  compile.tf32 = options.tf32;
  compile.tf32_convolutions = options.tf32_convolutions.value_or(options.tf32);
  compile.relu_drops_nan = options.relu_drops_nan;
  compile.cubins = options.cubins;
  const bool records = options.use_graph && options.joins_bundle && CasesFolder(kind) != nullptr &&
                       (kind == DeviceKind::kCuda || options.architecture.empty());
  // A bundle's GPU is unknown, and the default architecture runs on all the later ones.
  if (records || !options.architecture.empty()) compile.architecture = options.architecture;
  if (const char* folder = std::getenv("ARGAND_TEST_DUMP_DIR")) compile.dump_dir = folder;
  ARGAND_ASSIGN_OR_RETURN(Artifact artifact, Compile(program, compile));
  ARGAND_ASSIGN_OR_RETURN(auto runner, Create(artifact, device, options.use_graph));
  if (!records) return runner;
  if (kind == DeviceKind::kCpu) {
    compile.architecture = "aarch64";
    ARGAND_ASSIGN_OR_RETURN(artifact, Compile(program, compile));
  }
  ARGAND_ASSIGN_OR_RETURN(auto interpreter, Create(Engine::kInterpreter, program, options));
  return RecordCases(artifact, std::move(runner), std::move(interpreter));
}

absl::StatusOr<std::unique_ptr<Runner>> Runner::Create(const Artifact& artifact,
                                                       const Device& device, bool use_graph) {
  State state(device);
  ARGAND_RETURN_IF_ERROR(state.Add(artifact));
  return std::make_unique<Replayed>(artifact, state, use_graph,
                                    /*fences=*/device.kind() == DeviceKind::kCpu);
}

absl::StatusOr<NamedArrays> RunOnce(Engine engine, const Program& program,
                                    const NamedArrays& inputs, const RunOptions& options) {
  ARGAND_ASSIGN_OR_RETURN(const std::unique_ptr<Runner> runner,
                          Runner::Create(engine, program, options));
  ARGAND_ASSIGN_OR_RETURN(NamedArrays results, runner->Run(inputs));
  ARGAND_ASSIGN_OR_RETURN(NamedArrays state, runner->ReadState());
  results.merge(state);
  return results;
}

testing::AssertionResult Agrees(const Array& actual, const Array& expected, double tolerance,
                                double floor) {
  NoteTolerance(tolerance);
  if (actual.type_name() != expected.type_name()) {
    return testing::AssertionFailure() << actual.type_name() << " is not " << expected.type_name();
  }
  if (actual == expected) return testing::AssertionSuccess();
  double largest = floor;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(std::abs(expected.at(i))))
      largest = std::max(largest, std::abs(expected.at(i)));
  }
  const double bound = IsInexact(expected.dtype()) ? tolerance * largest : 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const C128 a = actual.at(i), e = expected.at(i);
    if (IsClose(a.real(), e.real(), bound) && IsClose(a.imag(), e.imag(), bound)) continue;
    return testing::AssertionFailure() << "element " << i << " of " << actual.type_name() << " is "
                                       << a << ", not " << e << ": off by " << std::abs(a - e);
  }
  if (IsInexact(expected.dtype())) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the low bits of " << actual.type_name() << " differ";
}

testing::AssertionResult Agree(const NamedArrays& actual, const NamedArrays& expected,
                               double tolerance) {
  for (const auto& [name, value] : expected) {
    if (!actual.contains(name)) return testing::AssertionFailure() << name << " is missing";
    if (auto result = Agrees(actual.at(name), value, tolerance); !result)
      return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

Array GridValues(DType dtype, const Shape& shape, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto next = [&] { return (static_cast<double>(random() % 33) - 16) / 8; };
  Array array(dtype, shape);
  VisitDType(dtype, [&]<typename T>(T) {
    for (T& value : array.values<T>()) {
      if constexpr (IsComplex(DTypeOf<T>())) {
        value = T(C128{next(), next()});
      } else if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random() % (dtype == DType::kBool ? 2 : 17));
      } else {
        value = static_cast<T>(next());
      }
    }
  });
  return array;
}

}  // namespace argand::conformance
