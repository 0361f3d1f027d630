// Declarations, and the nested scopes in which their names are found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/gpusim/ptx/lexer.h"
#include "tests/gpusim/ptx/program.h"

namespace argand::gpusim {

// What follows a state space: ".align 8 .b8 name[16]".
struct Declaration {
  static Declaration Parse(Lexer& lexer);

  std::string name;
  Type type;
  uint64_t alignment;
  uint64_t size;  // Zero for "name[]".
};

struct Symbol {
  std::optional<Register> index;  // Absent for a variable.
  int bits = 64;
  uint64_t address = 0;
  std::optional<int> slot;  // Absent for a register or a global variable.
};

void CheckName(const std::string& name);

class Symbols {
 public:
  explicit Symbols(Program& program) : program_(program), scopes_(1) {}

  void OpenScope() { scopes_.emplace_back(); }
  void CloseScope() { scopes_.pop_back(); }
  void Define(const std::string& name, const Symbol& symbol);
  // Gives the variable a slot and returns it. `offset` is that of a kernel's parameter.
  int DefineVariable(Variable::Kind kind, const Declaration& declaration, uint64_t offset = 0);
  // Null if undeclared.
  const Symbol* Find(const std::string& name) const;

 private:
  Program& program_;
  std::vector<std::unordered_map<std::string, Symbol>> scopes_;
  std::optional<int> dynamic_shared_slot_;
};

}  // namespace argand::gpusim
