// IR written as text, for tests: parse it, run passes on it and interpret it. This header needs
// none of MLIR's, so a test that only compares numbers can do without them too.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "support/array.h"

namespace mlir {
class ModuleOp;
}  // namespace mlir

namespace argand::ir {

class TestModule {
 public:
  // Parses and verifies a program, and runs `pipeline` on it, which is written as in
  // "infer-dtypes{precision=64},func.func(autodiff)". Errors begin with "test.mlir:LINE: ".
  static absl::StatusOr<TestModule> Parse(std::string_view text, std::string_view pipeline = "");

  // Interprets a step of the entry point with that name, or else of the first one.
  absl::StatusOr<NamedArrays> Run(const NamedArrays& inputs = {}, std::string_view entry = "");

  // Starts as the program's initial state.
  NamedArrays& state() { return state_; }
  mlir::ModuleOp module() const;
  std::string Print() const;

 private:
  struct Parsed;

  std::shared_ptr<Parsed> parsed_;
  NamedArrays state_;
};

// The outputs of one step from the initial state.
absl::StatusOr<NamedArrays> InterpretText(std::string_view text, const NamedArrays& inputs = {},
                                          std::string_view pipeline = "");

// "tensor<2x3xcomplex<f32>>".
std::string TypeText(DType dtype, const Shape& shape);
inline std::string TypeText(const Array& array) { return TypeText(array.dtype(), array.shape()); }

}  // namespace argand::ir
