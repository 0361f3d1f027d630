#include "report/report.h"

#include "absl/strings/str_replace.h"

#include "report/describe.h"
#include "runtime/artifact/scaling.h"
#include "support/status.h"

namespace argand::report {
namespace {

constexpr llvm::StringLiteral kPage =
#include "report/page.inc"
    ;

std::string PageFor(const llvm::json::Value& description) {
  std::string json;
  llvm::raw_string_ostream(json) << description;
  const auto [head, tail] = kPage.split("{{description}}");
  // With no "<", nothing in it can end its script element or begin a comment.
  return (head + absl::StrReplaceAll(json, {{"<", "\\u003c"}}) + tail).str();
}

// It needs the opened program, in which the loops have their trips.
void AddScaling(const schema::ProgramT& program, llvm::json::Array& entries) {
  for (auto [entry, described] : llvm::zip_equal(program.entries, entries)) {
    llvm::json::Array remarks;
    if (program.target == schema::Target::Cpu) {
      remarks.push_back(argand::Describe(EstimateScaling(*entry, kManyCores)));
    }
    (*described.getAsObject())["scaling"] = std::move(remarks);
  }
}

}  // namespace

absl::StatusOr<Reported> Compile(mlir::ModuleOp module, const CompileOptions& options,
                                 const std::string& title) {
  llvm::json::Value description = nullptr;
  const auto observe = [&](mlir::ModuleOp planned, const schema::ProgramT& program,
                           const std::string& assembly) {
    description = Describe(title, planned, program, assembly);
  };
  ARGAND_ASSIGN_OR_RETURN(Artifact artifact, codegen::Compile(module, options, observe));
  AddScaling(artifact.program(), *description.getAsObject()->getArray("entries"));
  return Reported{std::move(artifact), PageFor(description)};
}

}  // namespace argand::report
