// Decoding. To add an instruction, give one of the tables a function from Statement to Action.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/gpusim/ptx/program.h"
#include "tests/gpusim/ptx/warp.h"

namespace argand::gpusim {

struct Operand {
  std::vector<Register> registers;  // Several for {a, b} and for a|b.
  int address_bits = 0;             // Of the register in [register + offset]; else zero.
  uint64_t offset = 0;
};

// An instruction being decoded. A modifier that its decoder does not take makes it unknown.
class Statement {
 public:
  Statement(Instruction& instruction, std::vector<Operand> operands);

  const std::string& opcode() const { return opcode_; }
  bool HasFloatType() const;
  bool Has(std::string_view modifier) const;
  bool Take(std::string_view modifier);
  // The position in `choices` of the one that is there.
  std::optional<int> TakeAny(std::initializer_list<std::string_view> choices);
  int TakeOne(std::initializer_list<std::string_view> choices);
  // The first type that is left.
  Type TakeType();
  void CheckAllTaken() const;

  size_t operand_count() const { return operands_.size(); }
  void ExpectOperands(size_t count) const;
  const Operand& Address(size_t position) const;
  const std::vector<Register>& Vector(size_t position) const;
  Register Scalar(size_t position) const;

  void SetFlow(Flow flow, std::optional<Register> selector = std::nullopt);
  [[noreturn]] void Reject(const char* reason = "this form is unknown") const;

 private:
  Instruction& instruction_;
  std::string opcode_;
  std::vector<std::string> modifiers_;
  std::vector<Operand> operands_;
};

using InstructionTable = std::map<std::string, Action (*)(Statement&)>;

InstructionTable FloatInstructions();  // Consulted first, for a statement with a float type.
InstructionTable IntegerInstructions();
InstructionTable MoveInstructions();
InstructionTable MemoryInstructions();
InstructionTable WarpInstructions();

// Fills in `instruction`, which has its name.
void Decode(Instruction& instruction, std::vector<Operand> operands);

// The action "operand 0 = function(operands 1 to kArity)", on each active lane's bits.
template <size_t kArity, typename Callable>
Action Lanewise(const Statement& statement, Callable function) {
  statement.ExpectOperands(kArity + 1);
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) -> Action {
    const Register result = statement.Scalar(0);
    const std::array<Register, kArity> sources = {statement.Scalar(kIndex + 1)...};
    return [function, result, sources](Warp& warp) {
      // A local copy cannot alias the registers, so what it holds stays out of the loop.
      const Callable local = function;
      Bits* out = warp[result].data();
      const std::array<const Bits*, kArity> in = {warp[sources[kIndex]].data()...};
      ForEachLane(warp.active, [&](int lane) { out[lane] = local(in[kIndex][lane]...); });
    };
  }(std::make_index_sequence<kArity>());
}

// For setp: `compare`, combined with a third predicate if the statement has one.
template <typename Compare>
Action SetPredicate(Statement& statement, Compare compare) {
  const std::optional<int> combine = statement.TakeAny({"and", "or", "xor"});
  if (!combine) return Lanewise<2>(statement, compare);
  return Lanewise<3>(statement, [compare, combine = *combine](Bits a, Bits b, Bits c) {
    const Bits holds = compare(a, b);
    return std::array{holds & c, holds | c, holds ^ c}[combine];
  });
}

}  // namespace argand::gpusim
