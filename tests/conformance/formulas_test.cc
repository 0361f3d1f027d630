// What argand-run --check-finite computes from an artifact's formulas is what the kernels compute.
#include "runtime/bound_step.h"
#include "tests/conformance/random_graph/generator.h"
#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"
#include "tools/finite/evaluator.h"

namespace argand::conformance {
namespace {

class FormulasTest : public testing::TestWithParam<uint64_t> {
 protected:
  void CheckOn(DeviceKind kind) {
    const RandomGraph graph = GenerateGraph(GetParam());
    ASSERT_OK_AND_ASSIGN(const Artifact artifact,
                         Compile(graph.program, {.target = kind, .cubins = false}));
    program_ = &artifact.program();
    ASSERT_OK_AND_ASSIGN(const Device device, Device::Open({.kind = kind}));
    ASSERT_OK_AND_ASSIGN(Step step, Step::Create(artifact, State(device), {.use_graph = false}));
    for (const BufferSignature& buffer : step.signature().buffers) {
      if (buffer.role != BufferRole::kInput) continue;
      ASSERT_OK(step.SetInput(buffer.name, graph.inputs.at(buffer.name)));
    }
    ASSERT_OK(BoundStep::Replay(step, [&](const BoundStep& bound) {
      for (size_t node = 0; node < entry().nodes.size(); ++node) CheckNode(bound, node);
      return absl::OkStatus();
    }));
  }

 private:
  const schema::EntryT& entry() const { return *program_->entries.front(); }

  Array Read(const BoundStep& bound, uint32_t number) const {
    const schema::TensorT& tensor = *entry().tensors[number];
    const schema::TypeT& type = *program_->types[tensor.type];
    Array value(static_cast<DType>(type.dtype), type.shape);
    EXPECT_OK(bound.backend.Read(value.bytes(), bound.address_of(*tensor.place)));
    return value;
  }

  bool IsLeftToALibrary(const schema::OpT* op) const {
    const std::string& name = program_->texts[op->name];
    return name == "convolution" || (name.starts_with("fft") && op->attributes.size() > 1);
  }

  void CheckNode(const BoundStep& bound, size_t node) const {
    std::map<uint32_t, Array> inputs;
    std::set<uint32_t> results;
    for (const auto& section : entry().nodes[node]->sections) {
      for (const uint32_t input : section->inputs) {
        if (!results.contains(input)) inputs[input] = Read(bound, input);
      }
      results.insert(section->results.begin(), section->results.end());
    }
    ASSERT_FALSE(results.empty());
    ASSERT_OK(bound.executable.LaunchNode(node));
    finite::Evaluator evaluator(*program_, entry(), node, [&](uint32_t tensor, int64_t index) {
      return inputs.contains(tensor) ? std::optional(finite::Element::At(inputs.at(tensor), index))
                                     : std::nullopt;
    });
    for (const uint32_t tensor : results) {
      if (!entry().tensors[tensor]->place) continue;
      const auto is_library = std::bind_front(&FormulasTest::IsLeftToALibrary, this);
      if (std::ranges::any_of(evaluator.SourcesOf(tensor).ops, is_library)) continue;
      const Array made = Read(bound, tensor);
      const double tolerance = !IsInexact(made.dtype())      ? 0
                               : ByteSize(made.dtype()) == 2 ? 2e-2
                                                             : 1e-3;
      for (int64_t index = 0; index < made.size(); index += 1 + made.size() / 13) {
        const std::optional<finite::Element> again = evaluator.Evaluate(tensor, index);
        ASSERT_TRUE(again.has_value()) << "node " << node;
        if (again->number == made.at(index)) continue;
        EXPECT_LE(std::abs(again->number - made.at(index)),
                  tolerance * (1 + std::abs(made.at(index))))
            << "node " << node << ", element " << index << " of " << made.type_name();
      }
    }
  }

  const schema::ProgramT* program_ = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Seed, FormulasTest, testing::Range<uint64_t>(0, 24),
                         testing::PrintToStringParamName());

TEST_P(FormulasTest, GiveTheKernelsValues) {
  for (const Engine engine : CompiledEngines()) {
    CheckOn(engine == Engine::kCpu ? DeviceKind::kCpu : DeviceKind::kCuda);
  }
}

}  // namespace
}  // namespace argand::conformance
