// Runs a fuzz target on each file of a folder, without libFuzzer. It must accept a file, unless the
// name begins with "bad-".
#include <filesystem>
#include <iostream>

#include "support/file.h"
#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  argand::Require(argc == 2 && !std::filesystem::is_empty(argv[1]), "a folder of seeds is given");
  for (const auto& seed : std::filesystem::directory_iterator(argv[1])) {
    std::cerr << seed.path() << '\n';
    const bool is_bad = seed.path().filename().string().starts_with("bad-");
    argand::Require(argand::Fuzz(argand::ReadFile(seed.path()).value()) != is_bad,
                    "a seed is refused if, and only if, its name says so");
  }
}
