#include "tests/ir/known_values.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

#include "tests/ir/test_module.h"

namespace argand::ir {
namespace {

// Two arrays have the same text only if they differ in nothing but their kinds of NaN.
std::string Describe(const Array& array) {
  const auto part = [](double x) { return std::isnan(x) ? "nan" : absl::StrFormat("%.17g", x); };
  std::string text = array.type_name();
  for (int64_t i = 0; i < array.size(); ++i) {
    if (array.dtype() == DType::kI64) {
      absl::StrAppend(&text, " ", array.values<int64_t>()[i]);
    } else {
      absl::StrAppend(&text, " ", part(array.at(i).real()));
    }
    if (IsComplex(array.dtype())) absl::StrAppend(&text, ",", part(array.at(i).imag()));
  }
  return text;
}

}  // namespace

testing::AssertionResult Gives(std::string_view op, const std::vector<Array>& operands,
                               const Array& expected) {
  NamedArrays inputs;
  std::vector<std::string> arguments;
  std::vector<std::string> types;
  for (const Array& operand : operands) {
    const std::string name(1, 'a' + inputs.size());
    inputs[name] = operand;
    types.push_back(TypeText(operand));
    arguments.push_back(absl::Substitute("%$0: $1 {argand.input = \"$0\"}", name, types.back()));
  }
  const std::string from = types.empty() ? "" : "(" + absl::StrJoin(types, ", ") + ") -> ";
  const absl::StatusOr<NamedArrays> outputs = InterpretText(
      absl::Substitute(R"(func.func @f($0) -> ($3 {argand.output = "y"}) {
                            %y = argand.$1 : $2 $3
                            return %y : $3
                          })",
                       absl::StrJoin(arguments, ", "), std::string(op), from, TypeText(expected)),
      inputs);
  if (!outputs.ok()) return testing::AssertionFailure() << outputs.status();
  const std::string actual = Describe(outputs->at("y"));
  if (actual == Describe(expected)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << actual << ", not " << Describe(expected);
}

}  // namespace argand::ir
