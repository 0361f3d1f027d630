// Runs frontend programs on the reference interpreter, by way of their text.
#pragma once

#include "frontend/frontend.h"
#include "tests/ir/test_module.h"
#include "tests/support/status_matchers.h"

namespace argand {

inline absl::StatusOr<ir::TestModule> Load(const Program& program) {
  ARGAND_ASSIGN_OR_RETURN(const std::string text, program.ToMlir());
  return ir::TestModule::Parse(text, "infer-dtypes,func.func(autodiff)");
}

// The value of a tensor that depends on no input.
inline absl::StatusOr<Array> Evaluate(const Tensor& tensor) {
  static int count = 0;
  const std::string entry = absl::StrCat("evaluate", count++);
  tensor.program().AddEntry(entry, {{"value", tensor}});
  ARGAND_ASSIGN_OR_RETURN(ir::TestModule module, Load(tensor.program()));
  ARGAND_ASSIGN_OR_RETURN(NamedArrays outputs, module.Run({}, entry));
  return outputs.at("value");
}

inline testing::AssertionResult Holds(const absl::StatusOr<Array>& array, const std::string& type,
                                      const std::vector<C128>& expected, double tolerance = 1e-6) {
  if (!array.ok()) return testing::AssertionFailure() << array.status();
  if (array->type_name() != type || array->size() != std::ssize(expected)) {
    return testing::AssertionFailure() << "the type is " << array->type_name();
  }
  for (int64_t i = 0; i < array->size(); ++i) {
    const C128 actual = array->at(i);
    if (actual == expected[i] || std::abs(actual - expected[i]) <= tolerance) continue;
    if (std::isnan(actual.real()) && std::isnan(expected[i].real())) continue;
    return testing::AssertionFailure() << "element " << i << " is " << actual;
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult Holds(const Tensor& tensor, const std::string& type,
                                      const std::vector<C128>& expected, double tolerance = 1e-6) {
  return Holds(Evaluate(tensor), type, expected, tolerance);
}

class FrontendTest : public testing::Test {
 protected:
  template <typename T = float>
  Tensor Given(const Shape& shape, const std::vector<T>& values) {
    return program.Constant(Array::Of(shape, values));
  }

  Program program;
};

}  // namespace argand
