// Loads, stores and atomics.
#include <cstring>

#include "tests/gpusim/ptx/addressing.h"
#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {
namespace {

// Takes the modifiers that change no value here. Returns whether they make the access atomic.
bool TakeOrdering(Statement& s) {
  s.TakeAny({"cta", "gpu", "sys"});
  s.TakeAny({"weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  s.TakeAny({"L1::evict_first", "L1::evict_last", "L1::evict_normal", "L1::no_allocate"});
  return s.TakeAny({"relaxed", "acquire", "release", "acq_rel"}).has_value();
}

template <typename Element>
Action Transfer(bool is_load, Type type, const Addressing& addressing,
                const std::vector<Register>& values) {
  return [=](Warp& warp) {
    const Addressing::Pointers pointers = addressing.Locate(warp);
    const Bits sign = type.is_signed() ? type.top_bit() : 0;
    for (size_t i = 0; i < values.size(); ++i) {
      Lanes& value = warp[values[i]];
      const size_t offset = i * sizeof(Element);
      if (is_load) {
        ForEachLane(warp.active, [&](int lane) {
          Element element;
          std::memcpy(&element, pointers[lane] + offset, sizeof element);
          value[lane] = (element ^ sign) - sign;
        });
      } else {
        ForEachLane(warp.active, [&](int lane) {
          std::memcpy(pointers[lane] + offset, &value[lane], sizeof(Element));
        });
      }
    }
  };
}

Action LoadOrStore(Statement& s) {
  const bool is_load = s.opcode() != "st";
  s.ExpectOperands(2);
  const std::vector<Register>& values = s.Vector(is_load ? 0 : 1);
  if (values.size() > 1 && !s.Take("v" + std::to_string(values.size()))) s.Reject();
  if (is_load) s.Take("nc");
  s.Take("volatile");
  const Use use = TakeOrdering(s) ? Use::kAtomic : is_load ? Use::kRead : Use::kWrite;
  const Type type = s.TakeType();
  const Addressing addressing(s, is_load ? 1 : 0, use, type.bytes() * values.size());
  const auto transfer = std::array{Transfer<uint8_t>, Transfer<uint16_t>, Transfer<uint32_t>,
                                   Transfer<uint64_t>}[std::countr_zero<unsigned>(type.bytes())];
  return transfer(is_load, type, addressing, values);
}

// In the order of the modifiers below.
enum class Update { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kSwap, kIncrement, kDecrement };

Bits AddFloats(Type type, bool flush, Bits a, Bits b) {
  if (flush) {
    return type.Flush(type.FromReal(type.ToDouble(type.Flush(a)) + type.ToDouble(type.Flush(b))));
  }
  const Bits low = type.FromReal(type.ToDouble(a) + type.ToDouble(b));
  if (type.count == 1) return low;
  return type.FromReal(type.ToDouble(a >> 16) + type.ToDouble(b >> 16)) << 16 | low;
}

Bits Updated(Update update, Type type, Bits old, Bits b, Bits c) {
  switch (update) {
    case Update::kAdd:
      return old + b;
    case Update::kMin:
      return type.Rank(old) < type.Rank(b) ? old : b;
    case Update::kMax:
      return type.Rank(old) > type.Rank(b) ? old : b;
    case Update::kAnd:
      return old & b;
    case Update::kOr:
      return old | b;
    case Update::kXor:
      return old ^ b;
    case Update::kExchange:
      return b;
    case Update::kSwap:
      return type.Rank(old) == type.Rank(b) ? c : old;
    case Update::kIncrement:
      return type.Rank(old) >= type.Rank(b) ? 0 : old + 1;
    case Update::kDecrement:
      break;
  }
  return old == 0 || type.Rank(old) > type.Rank(b) ? b : old - 1;
}

// atom, and red, which drops the old value.
Action Atomic(Statement& s) {
  const auto update = static_cast<Update>(
      s.TakeOne({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"}));
  TakeOrdering(s);
  s.Take("noftz");
  const Type type = s.TakeType();
  if (type.is_float() && update != Update::kAdd) s.Reject();
  const bool flush = type.bits == 32 && !s.Has("shared");
  const size_t address = s.opcode() == "atom" ? 1 : 0;
  const std::optional<Register> result = address == 1 ? std::optional(s.Scalar(0)) : std::nullopt;
  s.ExpectOperands(address + (update == Update::kSwap ? 3 : 2));
  return [=, addressing = Addressing(s, address, Use::kAtomic, type.bytes()),
          b = s.Scalar(address + 1), c = s.Scalar(s.operand_count() - 1)](Warp& warp) {
    const Addressing::Pointers pointers = addressing.Locate(warp);
    ForEachLane(warp.active, [&](int lane) {
      Bits old = 0;
      std::memcpy(&old, pointers[lane], type.bytes());
      const Bits next = type.is_float() ? AddFloats(type, flush, old, warp[b][lane])
                                        : Updated(update, type, old, warp[b][lane], warp[c][lane]);
      std::memcpy(pointers[lane], &next, type.bytes());
      if (result) warp[*result][lane] = old;
    });
  };
}

// Memory is sequentially consistent here, and a fence alone excuses no race.
Action Fence(Statement& s) {
  TakeOrdering(s);
  s.TakeAny({"sc", "gl"});
  s.ExpectOperands(0);
  return [](Warp&) {};
}

}  // namespace

InstructionTable MemoryInstructions() {
  return {{"atom", Atomic},  {"fence", Fence}, {"ld", LoadOrStore}, {"ldu", LoadOrStore},
          {"membar", Fence}, {"red", Atomic},  {"st", LoadOrStore}};
}

}  // namespace argand::gpusim
