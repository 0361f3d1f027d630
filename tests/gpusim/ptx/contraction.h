// A driver's JIT may fuse a mul into an add or a sub when neither names a rounding. Code has to be
// right either way, so GPUSIM_FUSE=1 fuses every such pair that shares a basic block.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {

class Contraction {
 public:
  explicit Contraction(Function& function);

  void BeginBasicBlock() { products_.clear(); }
  // Sees each instruction before it is decoded, and may turn it into an fma.
  void Rewrite(Instruction& instruction, std::vector<Operand>& operands);

 private:
  void Fuse(Instruction& instruction, std::vector<Operand>& operands);
  // Appends a neg to the function, and returns its result.
  Operand Negate(const Operand& value, const std::string& type);

  Function& function_;
  bool enabled_;
  // The operands of each mul whose result and factors are still in their registers.
  std::map<Register, std::vector<Operand>> products_;
};

}  // namespace argand::gpusim
