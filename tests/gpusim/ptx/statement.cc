#include "tests/gpusim/ptx/statement.h"

#include <algorithm>

#include "tests/gpusim/ptx/lexer.h"

namespace argand::gpusim {

Statement::Statement(Instruction& instruction, std::vector<Operand> operands)
    : instruction_(instruction), operands_(std::move(operands)) {
  const std::string& name = instruction.name;
  size_t dot = name.find('.');
  opcode_ = name.substr(0, dot);
  while (dot != std::string::npos) {
    const size_t start = dot + 1;
    dot = name.find('.', start);
    modifiers_.push_back(name.substr(start, dot - start));
  }
}

bool Statement::HasFloatType() const {
  return std::ranges::any_of(modifiers_, [](const std::string& modifier) {
    const std::optional<Type> type = Type::Parse(modifier);
    return type && type->is_float();
  });
}

bool Statement::Has(std::string_view modifier) const {
  return std::ranges::count(modifiers_, modifier) != 0;
}

bool Statement::Take(std::string_view modifier) { return std::erase(modifiers_, modifier) != 0; }

std::optional<int> Statement::TakeAny(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (Take(choice)) return &choice - choices.begin();
  }
  return std::nullopt;
}

int Statement::TakeOne(std::initializer_list<std::string_view> choices) {
  const std::optional<int> choice = TakeAny(choices);
  if (!choice) Reject();
  return *choice;
}

Type Statement::TakeType() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<Type> type = Type::Parse(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  Reject("a type is missing or unknown");
}

void Statement::CheckAllTaken() const {
  if (!modifiers_.empty()) Reject(("." + modifiers_[0] + " is unknown here").c_str());
}

void Statement::ExpectOperands(size_t count) const {
  if (operands_.size() != count) Reject("the number of operands is wrong");
}

const Operand& Statement::Address(size_t position) const {
  if (position >= operands_.size() || operands_[position].address_bits == 0) {
    Reject("an address is missing");
  }
  return operands_[position];
}

const std::vector<Register>& Statement::Vector(size_t position) const {
  if (position >= operands_.size() || operands_[position].address_bits != 0) {
    Reject("a value is missing");
  }
  return operands_[position].registers;
}

Register Statement::Scalar(size_t position) const {
  if (Vector(position).size() != 1) Reject("an operand has several registers");
  return Vector(position)[0];
}

void Statement::SetFlow(Flow flow, std::optional<Register> selector) {
  instruction_.flow = flow;
  instruction_.selector = selector;
}

void Statement::Reject(const char* reason) const {
  RejectPtx("cannot run the instruction '", instruction_.name, "': ", reason);
}

void Decode(Instruction& instruction, std::vector<Operand> operands) {
  static const auto& floats = *new InstructionTable(FloatInstructions());
  static const auto& others = *[] {
    auto* table = new InstructionTable(IntegerInstructions());
    table->merge(MoveInstructions());
    table->merge(MemoryInstructions());
    table->merge(WarpInstructions());
    return table;
  }();
  Statement statement(instruction, std::move(operands));
  const InstructionTable& table =
      statement.HasFloatType() && floats.contains(statement.opcode()) ? floats : others;
  const auto decoder = table.find(statement.opcode());
  if (decoder == table.end()) statement.Reject("it is unknown");
  instruction.action = decoder->second(statement);
  statement.CheckAllTaken();
}

}  // namespace argand::gpusim
