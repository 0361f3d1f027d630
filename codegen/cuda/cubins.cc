#include "codegen/cuda/cubins.h"

#include <future>

#include "absl/strings/ascii.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include "support/file.h"
#include "support/memory_file.h"
#include "support/site_packages.h"
#include "support/status.h"

namespace argand::codegen::cuda {
namespace {

// In the order to try them in.
absl::StatusOr<std::vector<std::string>> FindAssemblers() {
  std::vector<std::string> found;
  if (const char* chosen = std::getenv("ARGAND_PTXAS")) {
    if (*chosen == '\0') return found;
    const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(chosen);
    if (path && llvm::sys::fs::can_execute(*path)) return std::vector{*path};
    return InvalidArgument("ARGAND_PTXAS is '", chosen, "', which is no program");
  }
  if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ptxas"))
    found.push_back(*path);
  // Triton has one for older GPUs, and ptxas-blackwell.
  for (const char* pattern :
       {"nvidia/*/bin/ptxas", "torch/bin/ptxas", "triton/backends/nvidia/bin/ptxas*"}) {
    llvm::append_range(found, FindInSitePackages(pattern));
  }
  for (const std::string& toolkit : FoldersIn("CUDA_HOME")) found.push_back(toolkit + "/bin/ptxas");
  found.emplace_back("/usr/local/cuda/bin/ptxas");
  std::erase_if(found, [](const std::string& path) { return !llvm::sys::fs::can_execute(path); });
  return found;
}

// Fails with kInvalidArgument if ptxas refuses.
absl::StatusOr<std::string> RunPtxas(const std::string& ptxas, const std::string& architecture,
                                     std::string_view ptx) {
  ARGAND_ASSIGN_OR_RETURN(const MemoryFile input, MemoryFile::Create(ptx));
  ARGAND_ASSIGN_OR_RETURN(const MemoryFile output, MemoryFile::Create());
  ARGAND_ASSIGN_OR_RETURN(const MemoryFile messages, MemoryFile::Create());
  const std::string log = messages.path();
  std::string failure;
  const int code = llvm::sys::ExecuteAndWait(
      ptxas, {ptxas, "-arch", architecture, input.path(), "-o", output.path()},
      /*Env=*/std::nullopt, {llvm::StringRef(), log, log}, /*SecondsToWait=*/0, /*MemoryLimit=*/0,
      &failure);
  if (code == 0) return ReadFile(output.path());
  failure += ReadFile(log).value_or("");
  return InvalidArgument(ptxas, " failed for ", architecture, ": ",
                         absl::StripAsciiWhitespace(failure));
}

// Passes over a ptxas that is too old or too new for the GPU, or too old for the PTX's version.
// Empty if all are.
absl::StatusOr<std::string> Assemble(std::span<const std::string> assemblers,
                                     const std::string& architecture, std::string_view ptx) {
  const std::string_view header = ptx.substr(0, ptx.find('\n', ptx.find(".address_size")));
  for (const std::string& ptxas : assemblers) {
    absl::StatusOr<std::string> cubin = RunPtxas(ptxas, architecture, ptx);
    if (!absl::IsInvalidArgument(cubin.status()) || RunPtxas(ptxas, architecture, header).ok()) {
      return cubin;
    }
  }
  return "";
}

}  // namespace

absl::Status AddCubins(std::span<const std::string> architectures, schema::ProgramT& program) {
  ARGAND_ASSIGN_OR_RETURN(const std::vector<std::string> assemblers, FindAssemblers());
  const std::string ptx(program.code.begin(), program.code.end());
  if (assemblers.empty() || ptx.find(".entry") == std::string::npos) return absl::OkStatus();
  std::vector<std::future<absl::StatusOr<std::string>>> runs;
  for (const std::string& architecture : architectures) {
    runs.push_back(std::async(std::launch::async, Assemble, std::span(assemblers), architecture,
                              std::string_view(ptx)));
  }
  for (auto [architecture, run] : llvm::zip_equal(architectures, runs)) {
    ARGAND_ASSIGN_OR_RETURN(const std::string image, run.get());
    if (image.empty()) continue;
    auto& cubin = *program.cubins.emplace_back(std::make_unique<schema::CubinT>());
    cubin.capability = std::stoi(architecture.substr(std::strlen("sm_")));
    cubin.image.assign(image.begin(), image.end());
  }
  return absl::OkStatus();
}

}  // namespace argand::codegen::cuda
