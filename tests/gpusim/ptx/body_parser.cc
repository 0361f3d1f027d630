#include "tests/gpusim/ptx/body_parser.h"

#include <map>
#include <utility>

#include "tests/gpusim/ptx/contraction.h"
#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {
namespace {

std::optional<SpecialRegister> FindSpecial(const std::string& name) {
  if (name == "%laneid") return SpecialRegister{.special = Special::kLaneId};
  if (name == "%warpid") return SpecialRegister{.special = Special::kWarpId};
  for (const auto& [prefix, special] :
       {std::pair{"%tid.", Special::kTid}, std::pair{"%ntid.", Special::kNtid},
        std::pair{"%ctaid.", Special::kCtaid}, std::pair{"%nctaid.", Special::kNctaid}}) {
    for (int axis = 0; axis < 3; ++axis) {
      if (name == std::string(prefix) + "xyz"[axis]) return SpecialRegister{0, special, axis};
    }
  }
  return std::nullopt;
}

class BodyParser {
 public:
  BodyParser(Lexer& lexer, Symbols& symbols, const Program& program, Function& function)
      : lexer_(lexer), symbols_(symbols), program_(program), function_(function) {}

  void Parse() {
    lexer_.Expect("{");
    ParseBlock();
    function_.code.push_back({.flow = Flow::kReturn, .name = "ret", .line = lexer_.line()});
    for (const auto& [index, label] : branches_) ResolveBranch(function_.code[index], label);
  }

 private:
  void ParseBlock() {
    symbols_.OpenScope();
    for (std::string word = lexer_.Next(); word != "}"; word = lexer_.Next()) {
      if (word == "{") {
        ParseBlock();
      } else if (word.starts_with('.')) {
        ParseDirective(word);
      } else if (lexer_.Accept(":")) {
        ParseLabel(word);
      } else if (word != ";") {
        ParseInstruction(word);
      }
    }
    symbols_.CloseScope();
  }

  void ParseDirective(const std::string& word) {
    if (word == ".loc") return lexer_.SkipLine();
    if (word == ".pragma") {
      lexer_.Next();
    } else if (word.starts_with(".reg")) {
      ParseRegisters(word == ".reg" ? lexer_.Next() : word.substr(4));
    } else if (word == ".local" || word == ".param") {
      symbols_.DefineVariable(Variable::kPerThread, Declaration::Parse(lexer_));
    } else if (word == ".shared") {
      symbols_.DefineVariable(Variable::kShared, Declaration::Parse(lexer_));
    } else {
      RejectPtx("unknown directive ", word);
    }
    lexer_.Expect(";");
  }

  void ParseRegisters(const std::string& type_name) {
    const std::optional<Type> type = Type::Parse(type_name.substr(1));
    if (!type) RejectPtx("unknown register type ", type_name);
    const auto define = [&](const std::string& name) {
      symbols_.Define(name, {function_.register_count++, type->bits * type->count});
    };
    do {
      const std::string name = lexer_.Next();
      if (lexer_.Accept("<")) {
        for (uint64_t i = 0, count = lexer_.Number(); i < count; ++i) define(absl::StrCat(name, i));
        lexer_.Expect(">");
      } else {
        define(name);
      }
    } while (lexer_.Accept(","));
  }

  void ParseLabel(const std::string& name) {
    contraction_.BeginBasicBlock();
    if (lexer_.Accept(".branchtargets")) {
      do {
        tables_[name].push_back(lexer_.Next());
      } while (lexer_.Accept(","));
      lexer_.Expect(";");
    } else if (!labels_.emplace(name, function_.code.size()).second) {
      RejectPtx("the label ", name, " is defined twice");
    }
  }

  void ResolveBranch(Instruction& branch, const std::string& label) {
    for (const std::string& target : branch.selector ? tables_[label] : std::vector{label}) {
      if (!labels_.contains(target)) RejectPtx("unknown label ", target);
      branch.targets.push_back(labels_[target]);
    }
    if (branch.targets.empty()) RejectPtx("unknown branch table ", label);
  }

  void ParseInstruction(std::string name) {
    Instruction instruction{.line = lexer_.line()};
    if (name == "@") {
      instruction.guard_negated = lexer_.Accept("!");
      instruction.guard = ParseValue();
      name = lexer_.Next();
    }
    instruction.name = name;
    if (name == "bra" || name == "bra.uni" || name == "brx.idx" || name == "brx.idx.uni") {
      ParseBranch(instruction);
    } else if (name == "call" || name == "call.uni") {
      ParseCall(instruction);
    } else {
      std::vector<Operand> operands;
      while (lexer_.Peek() != ";") {
        if (!operands.empty()) lexer_.Expect(",");
        operands.push_back(ParseOperand());
      }
      contraction_.Rewrite(instruction, operands);
      Decode(instruction, std::move(operands));
    }
    lexer_.Expect(";");
    function_.code.push_back(std::move(instruction));
  }

  void ParseBranch(Instruction& instruction) {
    instruction.flow = Flow::kBranch;
    if (instruction.name.starts_with("brx")) {
      instruction.selector = ParseValue();
      lexer_.Expect(",");
    }
    branches_.emplace_back(function_.code.size(), lexer_.Next());
  }

  void ParseCall(Instruction& instruction) {
    instruction.flow = Flow::kCall;
    if (lexer_.Peek() == "(") {
      instruction.results = ParseSlots();
      lexer_.Expect(",");
    }
    const std::string name = lexer_.Next();
    const auto callee = program_.functions.find(name);
    if (callee == program_.functions.end() || callee->second.is_kernel) {
      RejectPtx("'", name, "' is not a declared function");
    }
    instruction.callee = &callee->second;
    if (lexer_.Accept(",")) instruction.arguments = ParseSlots();
  }

  std::vector<int> ParseSlots() {
    std::vector<int> slots;
    lexer_.Expect("(");
    while (!lexer_.Accept(")")) {
      if (!slots.empty()) lexer_.Expect(",");
      const std::string name = lexer_.Next();
      const Symbol* symbol = symbols_.Find(name);
      if (symbol == nullptr || !symbol->slot ||
          program_.variables[*symbol->slot].kind != Variable::kPerThread) {
        RejectPtx("'", name, "' is not a .param variable");
      }
      slots.push_back(*symbol->slot);
    }
    return slots;
  }

  Operand ParseOperand() {
    Operand operand;
    if (lexer_.Accept("[")) {
      const Symbol* base = symbols_.Find(lexer_.Peek());
      operand.address_bits = base == nullptr ? 64 : base->bits;
      operand.registers = {ParseValue()};
      if (lexer_.Accept("+") || lexer_.AtNumber()) operand.offset = lexer_.Number();
      lexer_.Expect("]");
      return operand;
    }
    const bool is_vector = lexer_.Accept("{");
    do {
      operand.registers.push_back(ParseValue());
    } while (lexer_.Accept(is_vector ? "," : "|"));
    if (is_vector) lexer_.Expect("}");
    return operand;
  }

  Register ParseValue() {
    if (lexer_.AtNumber()) return Constant(lexer_.Number());
    const std::string name = lexer_.Next();
    if (name == "_") return function_.register_count++;
    if (name == "WARP_SZ") return Constant(32);
    if (const Symbol* symbol = symbols_.Find(name)) {
      if (symbol->slot && program_.variables[*symbol->slot].IsShared()) {
        function_.shared.insert(*symbol->slot);
      }
      return symbol->index ? *symbol->index : Constant(symbol->address);
    }
    std::optional<SpecialRegister> special = FindSpecial(name);
    if (!special) RejectPtx("unknown name '", name, "'");
    special->index = function_.register_count++;
    function_.specials.push_back(*special);
    return special->index;
  }

  Register Constant(Bits value) {
    const auto [entry, is_new] = function_.constants.try_emplace(value, function_.register_count);
    if (is_new) ++function_.register_count;
    return entry->second;
  }

  Lexer& lexer_;
  Symbols& symbols_;
  const Program& program_;
  Function& function_;
  Contraction contraction_{function_};
  std::map<std::string, int> labels_;
  std::map<std::string, std::vector<std::string>> tables_;
  std::vector<std::pair<int, std::string>> branches_;
};

}  // namespace

void ParseBody(Lexer& lexer, Symbols& symbols, const Program& program, Function& function) {
  BodyParser(lexer, symbols, program, function).Parse();
}

}  // namespace argand::gpusim
