#include "codegen/cuda/cubins.h"

#include <future>

#include "absl/strings/ascii.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include "support/file.h"
#include "support/memory_file.h"
#include "support/status.h"

namespace argand::codegen::cuda {
namespace {

// Empty if there is none.
absl::StatusOr<std::string> FindPtxas() {
  if (const char* chosen = std::getenv("ARGAND_PTXAS")) {
    if (*chosen == '\0') return "";
    const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(chosen);
    if (path && llvm::sys::fs::can_execute(*path)) return *path;
    return InvalidArgument("ARGAND_PTXAS is '", chosen, "', which is no program");
  }
  if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ptxas")) return *path;
  for (const char* toolkit :
       std::array<const char*, 2>{std::getenv("CUDA_HOME"), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    std::string path = absl::StrCat(toolkit, "/bin/ptxas");
    if (llvm::sys::fs::can_execute(path)) return path;
  }
  return "";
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

// Empty if this ptxas is too old or too new for the GPU, or too old for the PTX's version.
absl::StatusOr<std::string> Assemble(const std::string& ptxas, const std::string& architecture,
                                     std::string_view ptx) {
  absl::StatusOr<std::string> cubin = RunPtxas(ptxas, architecture, ptx);
  if (!absl::IsInvalidArgument(cubin.status())) return cubin;
  const std::string_view header = ptx.substr(0, ptx.find('\n', ptx.find(".address_size")));
  return RunPtxas(ptxas, architecture, header).ok() ? cubin : "";
}

}  // namespace

absl::Status AddCubins(std::span<const std::string> architectures, schema::ProgramT& program) {
  ARGAND_ASSIGN_OR_RETURN(const std::string ptxas, FindPtxas());
  const std::string ptx(program.code.begin(), program.code.end());
  if (ptxas.empty() || ptx.find(".entry") == std::string::npos) return absl::OkStatus();
  std::vector<std::future<absl::StatusOr<std::string>>> runs;
  for (const std::string& architecture : architectures) {
    runs.push_back(
        std::async(std::launch::async, Assemble, ptxas, architecture, std::string_view(ptx)));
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
