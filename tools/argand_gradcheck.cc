// argand-gradcheck: compares the gradients of a file of IR with finite differences.
#include <iostream>

#include "argand/gradcheck/check.h"
#include "runtime/data/safetensors.h"
#include "support/status.h"
#include "tools/flags.h"
#include "tools/ir_file.h"

namespace argand {
namespace {

constexpr const char* kUsage = R"(Usage: argand-gradcheck FILE.mlir [flags]

Checks the gradient of each float or complex output by each such input and state against central
differences, in f64. Exits with 0 if all agree, 1 if one does not, and 2 if it could not check.

  argand-gradcheck model.mlir --order 2

)";

absl::StatusOr<int64_t> Check(const std::vector<std::string>& files, const std::string& values,
                              GradcheckOptions options) {
  if (files.size() != 1) {
    return InvalidArgument("expected one .mlir file, but got ", files.size(), "; see --help");
  }
  if (!values.empty()) {
    ARGAND_ASSIGN_OR_RETURN(options.values, ReadSafetensors(values));
  }
  IrFile file;
  ARGAND_RETURN_IF_ERROR(file.Read(files.front()));
  return gradcheck::Check(file.module(), options);
}

int Main(std::span<char* const> arguments) {
  GradcheckOptions options;
  std::string values;
  int64_t seed = 0;
  bool help = false;
  const std::vector<Flag> flags = {
      {"--order", "N", &options.order, "Check gradients up to this order, 1 to 3 (default: 1)."},
      {"--values", "V.safetensors", &values,
       "Values of inputs and states, by name (default: initial or random)."},
      {"--seed", "N", &seed, "Decides the random values (default: 0)."},
      {"--elements", "N", &options.max_elements,
       "Check at most this many elements of each input (default: 100)."},
      {"--step", "H", &options.step, "The step of the differences (default: 1e-6)."},
      {"--tolerance", "T", &options.tolerance, "The relative error allowed (default: 1e-5)."},
      {"--help", "", &help, "Show this text."},
  };
  const absl::StatusOr<std::vector<std::string>> files = ParseFlags(flags, arguments);
  if (help) {
    std::cout << kUsage << DescribeFlags(flags);
    return 0;
  }
  options.seed = seed;
  const absl::StatusOr<int64_t> count =
      files.ok() ? Check(*files, values, options) : files.status();
  if (count.ok()) {
    std::cout << *count << " derivatives agree with finite differences, up to order "
              << options.order << ".\n";
    return 0;
  }
  std::cerr << "argand-gradcheck: " << count.status().message() << '\n';
  return absl::IsFailedPrecondition(count.status()) ? 1 : 2;
}

}  // namespace
}  // namespace argand

int main(int argc, char** argv) { return argand::Main({argv, static_cast<size_t>(argc)}); }
