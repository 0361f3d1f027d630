#include "tests/gpusim/ptx/contraction.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace argand::gpusim {
namespace {

bool IsFusible(const std::string& name, const std::string& opcode) {
  return name == opcode + ".f32" || name == opcode + ".f64";
}

}  // namespace

Contraction::Contraction(Function& function) : function_(function) {
  const char* setting = std::getenv("GPUSIM_FUSE");
  enabled_ = setting != nullptr && std::string(setting) == "1";
}

void Contraction::Rewrite(Instruction& instruction, std::vector<Operand>& operands) {
  if (!enabled_ || operands.empty()) return;
  const std::string& name = instruction.name;
  if (operands.size() == 3 && (IsFusible(name, "add") || IsFusible(name, "sub"))) {
    Fuse(instruction, operands);
  }
  const auto is_overwritten = [&](const Operand& operand) {
    return std::ranges::count(operands[0].registers, operand.registers[0]) != 0;
  };
  std::erase_if(products_, [&](const auto& product) {
    return std::ranges::any_of(product.second, is_overwritten);
  });
  if (operands.size() == 3 && IsFusible(name, "mul") && !instruction.guard &&
      !is_overwritten(operands[1]) && !is_overwritten(operands[2])) {
    products_[operands[0].registers[0]] = operands;
  }
}

void Contraction::Fuse(Instruction& instruction, std::vector<Operand>& operands) {
  for (const int side : {1, 2}) {
    const auto product = products_.find(operands[side].registers[0]);
    if (product == products_.end()) continue;
    const std::string type = instruction.name.substr(3);
    operands = {operands[0], product->second[1], product->second[2], operands[3 - side]};
    if (instruction.name.starts_with("sub")) {
      Operand& subtracted = operands[side == 1 ? 3 : 1];
      subtracted = Negate(subtracted, type);
    }
    instruction.name = "fma.rn" + type;
    return;
  }
}

Operand Contraction::Negate(const Operand& value, const std::string& type) {
  Operand result{{function_.register_count++}};
  Instruction negation{.name = "neg" + type};
  Decode(negation, {result, value});
  function_.code.push_back(std::move(negation));
  return result;
}

}  // namespace argand::gpusim
