#include "tests/gpusim/ptx/symbols.h"

#include <bit>
#include <ranges>

#include "tests/gpusim/core/machine.h"

namespace argand::gpusim {

void CheckName(const std::string& name) {
  if (name.find('.') != std::string::npos) RejectPtx("the name '", name, "' has a dot");
}

Declaration Declaration::Parse(Lexer& lexer) {
  std::optional<Type> type;
  uint64_t alignment = 0;
  while (lexer.Peek().starts_with('.')) {
    const std::string word = lexer.Next();
    if (word.ends_with(".align")) {
      // After the type, it describes what a pointer points to.
      const uint64_t value = lexer.Number();
      if (!type) alignment = value;
    } else if (!type) {
      type = Type::Parse(word.substr(1));
      if (!type) RejectPtx("unknown type ", word);
    }
  }
  Declaration declaration{.name = lexer.Next()};
  if (!type || type->bytes() == 0) RejectPtx("'", declaration.name, "' has no storable type");
  CheckName(declaration.name);
  declaration.type = *type;
  declaration.size = type->bytes();
  declaration.alignment = alignment != 0 ? alignment : type->bytes();
  if (!std::has_single_bit(declaration.alignment)) RejectPtx("bad alignment ", alignment);
  while (lexer.Accept("[")) {
    declaration.size *= lexer.AtNumber() ? lexer.Number() : 0;
    lexer.Expect("]");
  }
  return declaration;
}

void Symbols::Define(const std::string& name, const Symbol& symbol) {
  if (!scopes_.back().emplace(name, symbol).second) RejectPtx("'", name, "' is declared twice");
}

int Symbols::DefineVariable(Variable::Kind kind, const Declaration& declaration, uint64_t offset) {
  int slot = program_.variables.size();
  // All dynamic shared arrays start at one address.
  if (kind == Variable::kDynamicShared) {
    slot = *(dynamic_shared_slot_ = dynamic_shared_slot_.value_or(slot));
  }
  if (slot == program_.variables.size()) {
    if (declaration.size > kMaxSharedBytes || declaration.alignment > 4096) {
      RejectPtx("'", declaration.name, "' is too large, at ", declaration.size, " bytes");
    }
    if (kind == Variable::kPerThread) {
      offset = program_.bytes_per_thread;
      program_.bytes_per_thread += declaration.size;
    }
    // Aligned as declared, and no better.
    const uint64_t address = (static_cast<uint64_t>(slot) << Variable::kSlotBits) +
                             (kind == Variable::kDynamicShared ? 16 : declaration.alignment);
    program_.variables.push_back({kind, declaration.name, declaration.size, address, offset});
  }
  Define(declaration.name, {.address = program_.variables[slot].address, .slot = slot});
  return slot;
}

const Symbol* Symbols::Find(const std::string& name) const {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(name); found != scope.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace argand::gpusim
