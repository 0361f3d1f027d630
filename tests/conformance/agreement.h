// A fixture that builds a step and compares a compiled back end with the interpreter.
#pragma once

#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {

// None in a build without CUDA.
inline std::vector<Engine> GpuEngines() {
  std::vector<Engine> engines = CompiledEngines();
  std::erase(engines, Engine::kCpu);
  return engines;
}

class AgreementTest : public testing::TestWithParam<Engine> {
 protected:
  Tensor Input(DType dtype, const Shape& shape) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = GridValues(dtype, shape, inputs.size());
    return program.Input(name, dtype, shape);
  }

  void Output(const Tensor& tensor) {
    outputs.emplace_back(absl::StrCat("y", outputs.size()), tensor);
  }

  // On the CPU, also with the narrower vectors of older machines, down to `oldest`.
  void ExpectAgreement(double tolerance = 0, const std::string& oldest = "x86-64-v3") {
    program.AddEntry("step", outputs);
    ASSERT_OK_AND_ASSIGN(const NamedArrays expected,
                         RunOnce(Engine::kInterpreter, program, inputs));
    ASSERT_OK_AND_ASSIGN(const NamedArrays actual, RunOnce(GetParam(), program, inputs));
    EXPECT_TRUE(Agree(actual, expected, tolerance));
    if (GetParam() != Engine::kCpu) return;
    for (const char* older : {"x86-64-v3", "x86-64-v2"}) {
      if (older < oldest || Device::Open()->architecture() <= older) continue;
      ASSERT_OK_AND_ASSIGN(const NamedArrays narrower,
                           RunOnce(GetParam(), program, inputs, {.architecture = older}));
      EXPECT_TRUE(Agree(narrower, expected, tolerance)) << older;
    }
  }

  Program program;
  NamedArrays inputs;
  NamedTensors outputs;
};

}  // namespace argand::conformance
