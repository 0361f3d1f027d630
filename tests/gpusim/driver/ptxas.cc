#include "tests/gpusim/driver/ptxas.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "support/file.h"
#include "tests/gpusim/ptx/lexer.h"
#include "tests/support/scratch_directory.h"

namespace argand::gpusim {
namespace {

// Returns whether the command succeeded. Its diagnostics go to the file `log`.
bool Spawn(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Violate(CUDA_ERROR_INVALID_PTX, "cannot run GPUSIM_PTXAS, ", command[0]);
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

// The log has "Compiling entry function 'name' ..." and then "Used N registers".
void ReadRegisterCounts(const std::string& log, std::map<std::string, int>& registers) {
  std::istringstream words(log);
  std::string kernel;
  for (std::string word, previous; words >> word; previous = word) {
    if (previous == "function" && word.starts_with('\'')) kernel = word.substr(1, word.size() - 2);
    if (previous == "Used") registers[kernel] = std::max(registers[kernel], std::stoi(word));
  }
}

}  // namespace

std::map<std::string, int> CheckWithPtxas(const std::string& text, const Program& program) {
  const char* ptxas = std::getenv("GPUSIM_PTXAS");
  if (ptxas == nullptr || *ptxas == '\0') return {};
  const ScratchDirectory directory;
  if (const absl::Status written = WriteFileAtomically(directory / "m.ptx", text); !written.ok()) {
    Violate(CUDA_ERROR_INVALID_PTX, written.message());
  }
  std::vector<std::string> targets = {program.architecture == 90 ? program.target : "sm_90"};
  if (program.architecture <= 80) targets.emplace_back("sm_80");
  std::map<std::string, int> registers;
  for (const std::string& target : targets) {
    const bool accepted =
        Spawn({ptxas, "-v", "-arch", target, directory / "m.ptx", "-o", directory / "m.cubin"},
              directory / "log");
    const std::string log = ReadFile(directory / "log").value_or("");
    if (!accepted) RejectPtx("ptxas refuses the module for ", target, ":\n", log);
    ReadRegisterCounts(log, registers);
  }
  return registers;
}

}  // namespace argand::gpusim
