// Tests that state what some tensors must hold, and then run them all as one step.
#pragma once

#include <cmath>

#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {

inline constexpr double kInf = HUGE_VAL;
inline constexpr double kNan = NAN;

class AnswerTest : public testing::TestWithParam<Engine> {
 protected:
  // An input, not a constant, so that the back end does the work.
  Tensor Given(const Array& value) {
    const std::string name = absl::StrCat("x", inputs.size());
    inputs[name] = value;
    return program.Input(name, value.dtype(), value.shape());
  }

  Tensor Given(DType dtype, const Shape& shape, const std::vector<C128>& values) {
    return Given(Filled(dtype, shape, values));
  }

  // `tolerance` is relative to the largest value.
  void Expect(const Tensor& tensor, DType dtype, const Shape& shape,
              const std::vector<C128>& values, double tolerance = 1e-6, Location at = {}) {
    const std::string name = absl::StrCat("answer ", outputs_.size(), " on line ", at.line);
    outputs_.emplace_back(name, tensor);
    answers_.push_back({name, Filled(dtype, shape, values), tolerance});
  }

  void Run(const RunOptions& options = {}) {
    program.AddEntry("step", outputs_);
    ASSERT_OK_AND_ASSIGN(results, RunOnce(GetParam(), program, inputs, options));
    for (const auto& [name, value, tolerance] : answers_) {
      EXPECT_TRUE(Agrees(results.at(name), value, tolerance)) << name;
    }
  }

  static Array Filled(DType dtype, const Shape& shape, const std::vector<C128>& values) {
    if (IsComplex(dtype)) return *Array::Of(shape, values).ConvertTo(dtype);
    std::vector<double> reals(values.size());
    std::ranges::transform(values, reals.begin(), [](C128 z) { return z.real(); });
    if (dtype == DType::kBool) return Array::Of<bool>(shape, {reals.begin(), reals.end()});
    if (IsFloat(dtype)) return *Array::Of(shape, reals).ConvertTo(dtype);
    return *Array::Of<int64_t>(shape, {reals.begin(), reals.end()}).ConvertTo(dtype);
  }

  Program program;
  NamedArrays inputs;
  // The outputs and the state.
  NamedArrays results;

 private:
  struct Answer {
    std::string name;
    Array value;
    double tolerance;
  };

  NamedTensors outputs_;
  std::vector<Answer> answers_;
};

}  // namespace argand::conformance
