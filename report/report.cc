#include "report/report.h"

#include "absl/strings/str_replace.h"

#include "report/describe.h"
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

}  // namespace

absl::StatusOr<Reported> Compile(mlir::ModuleOp module, const CompileOptions& options,
                                 const std::string& title) {
  std::string page;
  const auto observe = [&](mlir::ModuleOp planned, const schema::ProgramT& program,
                           const std::string& assembly) {
    page = PageFor(Describe(title, planned, program, assembly));
  };
  ARGAND_ASSIGN_OR_RETURN(Artifact artifact, codegen::Compile(module, options, observe));
  return Reported{std::move(artifact), std::move(page)};
}

}  // namespace argand::report
