// argand-gradcheck: compares the gradients of a file of IR with finite differences.
#include <iostream>

#include "llvm/ADT/StringSet.h"

#include "argand/gradcheck/check.h"
#include "ir/signature.h"
#include "ir/types.h"
#include "runtime/extra_tensors.h"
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

// Those of the file's tensors that are inputs or states. It may be the checkpoint of a larger
// model.
absl::StatusOr<NamedArrays> ReadValues(const std::string& path, mlir::ModuleOp module) {
  const ir::ErrorCollector errors(module.getContext());
  if (failed(ir::VerifyEntryPoints(module))) return errors.status();
  std::vector<BufferSignature> arguments;
  llvm::StringSet<> seen;
  for (auto entry : module.getOps<mlir::func::FuncOp>()) {
    for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
      const llvm::StringRef name = ir::ArgumentPort(entry, index).name;
      if (!seen.insert(name).second) continue;
      // One that the file leaves out is drawn at random.
      arguments.push_back(
          {.name = name.str(), .shape = ir::ShapeOf(type).vec(), .has_initial_value = true});
    }
  }
  ARGAND_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path, NamesOf(arguments)));
  ARGAND_ASSIGN_OR_RETURN(const ExtraTensors extras, ExtraTensors::Of(file, arguments));
  ARGAND_RETURN_IF_ERROR(CheckNoneIsMisnamed(extras, file, arguments));
  return file.ReadAny(NamesOf(arguments));
}

absl::StatusOr<int64_t> Check(const std::vector<std::string>& files, const std::string& values,
                              GradcheckOptions options) {
  if (files.size() != 1) {
    return InvalidArgument("expected one .mlir file, but got ", files.size(), "; see --help");
  }
  IrFile file;
  ARGAND_RETURN_IF_ERROR(file.Read(files.front()));
  if (!values.empty()) {
    ARGAND_ASSIGN_OR_RETURN(options.values, ReadValues(values, file.module()));
  }
  return gradcheck::Check(file.module(), options);
}

int Main(std::span<char* const> arguments) {
  GradcheckOptions options;
  std::string values;
  int64_t seed = 0;
  bool help = false;
  const std::vector<Flag> flags = {
      {"--order", "N", &options.order, "Check gradients up to this order, 1 to 3 (default: 1)."},
      {"--values", "V", &values,
       "Values of inputs and states, by name, as safetensors, .npz or a\n"
       "directory of .npy files (default: initial or random)."},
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
