// Integer, bitwise and predicate arithmetic. One body serves every width: it works in 64 bits.
#include <algorithm>
#include <bit>
#include <functional>

#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {
namespace {

__extension__ using Wide = __int128;
__extension__ using WideBits = unsigned __int128;

// What hardware leaves unspecified gets a value that a test will notice.
constexpr Bits kUnspecified = 0xDEAD'BEEF'DEAD'BEEF;

Wide Widen(Type type, Bits value) {
  const Bits extended = type.Extend(value);
  return type.is_signed() ? Wide{static_cast<int64_t>(extended)} : Wide{extended};
}

Bits LowBits(Bits count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

Type TakeScalarType(Statement& s) {
  const Type type = s.TakeType();
  if (type.count != 1 || type.is_float()) s.Reject();
  return type;
}

// `kFunction` takes the statement's type and kArity operands.
template <size_t kArity, auto kFunction>
Action Typed(Statement& s) {
  return Lanewise<kArity>(s,
                          [type = TakeScalarType(s)](auto... x) { return kFunction(type, x...); });
}

// For operations whose low bits depend on neither width nor sign.
template <size_t kArity, typename Operation>
Action Untyped(Statement& s) {
  TakeScalarType(s);
  return Lanewise<kArity>(s, Operation());
}

bool IsPacked(const Statement& s) { return s.Has("s16x2") || s.Has("u16x2"); }

// Applies `function` to each element of a type that may be packed.
template <typename Callable>
Action Elementwise(Statement& s, Callable function) {
  return Lanewise<2>(s, [function, type = s.TakeType()](Bits a, Bits b) {
    const Bits low = function(type, a, b);
    return type.count == 1 ? low : function(type, a >> 16, b >> 16) << 16 | (low & type.mask());
  });
}

Bits HighProduct(Type type, Bits a, Bits b) {
  return static_cast<WideBits>(Widen(type, a)) * Widen(type, b) >> type.bits;
}

Bits WideProduct(Type type, Bits a, Bits b) { return type.Extend(a) * type.Extend(b); }
Bits WideMultiplyAdd(Type type, Bits a, Bits b, Bits c) { return WideProduct(type, a, b) + c; }

// add, sub and mad when they read or write the carry: (a, b) or (a * b, c) are the two terms.
Action WithCarry(Statement& s) {
  const bool carry_in = s.opcode().ends_with('c');
  const bool carry_out = s.Take("cc");
  const bool subtract = s.opcode().starts_with("sub");
  const bool multiply = s.opcode().starts_with("mad");
  const bool high = multiply && s.TakeOne({"lo", "hi"}) == 1;
  const Type type = s.TakeType();
  s.ExpectOperands(multiply ? 4 : 3);
  return [=, d = s.Scalar(0), a = s.Scalar(1), b = s.Scalar(2),
          last = s.Scalar(multiply ? 3 : 2)](Warp& warp) {
    ForEachLane(warp.active, [&](int lane) {
      Bits first = warp[a][lane];
      if (multiply) first = high ? HighProduct(type, first, warp[b][lane]) : first * warp[b][lane];
      const Wide second = Wide{warp[last][lane] & type.mask()} + (carry_in ? warp.carry[lane] : 0);
      const Wide sum = Wide{first & type.mask()} + (subtract ? -second : second);
      warp[d][lane] = sum;
      if (carry_out) warp.carry[lane] = (sum >> type.bits) & 1;
    });
  };
}

template <typename Operation>
Action AddOrSubtract(Statement& s) {
  if (IsPacked(s)) return Elementwise(s, [](Type, Bits a, Bits b) { return Operation()(a, b); });
  return s.Has("cc") ? WithCarry(s) : Untyped<2, Operation>(s);
}

Action Multiply(Statement& s) {
  if (s.Take("hi")) return Typed<2, HighProduct>(s);
  s.TakeOne({"lo", "wide"});
  return Typed<2, WideProduct>(s);
}

Action MultiplyAdd(Statement& s) {
  if (s.Has("cc") || s.Has("hi")) return WithCarry(s);
  s.TakeOne({"lo", "wide"});
  return Typed<3, WideMultiplyAdd>(s);
}

Bits Multiply24(Type type, Bits a, Bits b) { return WideProduct({type.kind, 24}, a, b); }

Action LowMultiply24(Statement& s) {
  s.TakeOne({"lo"});
  return Typed<2, Multiply24>(s);
}

Bits Quotient(Type type, Bits a, Bits b) {
  a = type.Extend(a);
  b = type.Extend(b);
  if (b == 0) return kUnspecified;
  if (!type.is_signed()) return a / b;
  return b == ~Bits{0} ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
}

Bits Remainder(Type type, Bits a, Bits b) {
  return type.Extend(b) == 0 ? kUnspecified : a - Quotient(type, a, b) * b;
}

Bits Absolute(Type type, Bits a) { return (a & type.top_bit()) != 0 ? -a : a; }
Bits Minimum(Type type, Bits a, Bits b) { return type.Rank(a) < type.Rank(b) ? a : b; }
Bits Maximum(Type type, Bits a, Bits b) { return type.Rank(a) > type.Rank(b) ? a : b; }

template <auto kChoose>
Action Extremum(Statement& s) {
  return Elementwise(s, [relu = s.Take("relu")](Type type, Bits a, Bits b) {
    return relu ? Maximum(type, kChoose(type, a, b), 0) : kChoose(type, a, b);
  });
}

Bits AddDistance(Type type, Bits a, Bits b, Bits c) {
  return Maximum(type, a, b) - Minimum(type, a, b) + c;
}

Bits ShiftLeft(Type, Bits a, uint32_t count) { return count < 64 ? a << count : 0; }

Bits ShiftRight(Type type, Bits a, uint32_t count) {
  if (type.is_signed()) return static_cast<int64_t>(type.Extend(a)) >> std::min(count, 63U);
  return count < 64 ? type.Extend(a) >> count : 0;
}

Action FunnelShift(Statement& s) {
  const bool left = s.TakeOne({"l", "r"}) == 0;
  const bool clamp = s.TakeOne({"clamp", "wrap"}) == 0;
  s.TakeOne({"b32"});
  return Lanewise<3>(s, [=](uint32_t low, Bits high, uint32_t count) {
    count = clamp ? std::min(count, 32U) : count % 32;
    const Bits both = high << 32 | low;
    return left ? both << count >> 32 : both >> count;
  });
}

Bits LeadingZeros(Type type, Bits a) { return type.bits - std::bit_width(a & type.mask()); }
Bits PopulationCount(Type type, Bits a) { return std::popcount(a & type.mask()); }

Bits ReverseBits(Type type, Bits a) {
  Bits reversed = 0;
  for (int bit = 0; bit < type.bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

Action FindTopBit(Statement& s) {
  return Lanewise<1>(s, [as_shift = s.Take("shiftamt"), type = s.TakeType()](Bits a) -> Bits {
    const Bits magnitude = Widen(type, a) < 0 ? ~type.Extend(a) : type.Extend(a);
    const int position = static_cast<int>(std::bit_width(magnitude)) - 1;
    return as_shift && position >= 0 ? type.bits - 1 - position : position;
  });
}

Bits ExtractField(Type type, Bits a, uint8_t position, uint8_t length) {
  if (length == 0) return 0;
  return Type{type.kind, std::min<int>(length, 64)}.Extend(ShiftRight(type, a, position));
}

Bits InsertField(Type type, Bits field, Bits base, uint8_t position, uint8_t length) {
  const Bits mask = ShiftLeft(type, LowBits(length), position);
  return (base & ~mask) | (ShiftLeft(type, field, position) & mask);
}

Bits Permute(Type, uint32_t low, Bits high, Bits selectors) {
  const Bits both = high << 32 | low;
  Bits result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    Bits byte = both >> (8 * (selectors & 7)) & 0xFF;
    if ((selectors & 8) != 0) byte = byte >= 0x80 ? 0xFF : 0;
    result |= byte << (8 * i);
  }
  return result;
}

Bits LookUp(Type, Bits a, Bits b, Bits c, Bits table) {
  Bits result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((table >> row & 1) == 0) continue;
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

Action Compare(Statement& s) {
  // Whether each comparison holds for less (1), equal (2) and greater (4).
  constexpr std::array<Bits, 10> kOutcomes = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6};
  const Bits outcomes =
      kOutcomes[s.TakeOne({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"})];
  return SetPredicate(s, [outcomes, type = s.TakeType()](Bits a, Bits b) {
    return outcomes >> ((type.Rank(a) >= type.Rank(b)) + (type.Rank(a) > type.Rank(b)));
  });
}

}  // namespace

InstructionTable IntegerInstructions() {
  return {
      {"abs", Typed<1, Absolute>},
      {"add", AddOrSubtract<std::plus<Bits>>},
      {"addc", WithCarry},
      {"and", Untyped<2, std::bit_and<Bits>>},
      {"bfe", Typed<3, ExtractField>},
      {"bfi", Typed<4, InsertField>},
      {"bfind", FindTopBit},
      {"brev", Typed<1, ReverseBits>},
      {"clz", Typed<1, LeadingZeros>},
      {"div", Typed<2, Quotient>},
      {"lop3", Typed<4, LookUp>},
      {"mad", MultiplyAdd},
      {"madc", WithCarry},
      {"max", Extremum<Maximum>},
      {"min", Extremum<Minimum>},
      {"mul", Multiply},
      {"mul24", LowMultiply24},
      {"neg", Untyped<1, std::negate<Bits>>},
      {"not", Untyped<1, std::bit_not<Bits>>},
      {"or", Untyped<2, std::bit_or<Bits>>},
      {"popc", Typed<1, PopulationCount>},
      {"prmt", Typed<3, Permute>},
      {"rem", Typed<2, Remainder>},
      {"sad", Typed<3, AddDistance>},
      {"setp", Compare},
      {"shf", FunnelShift},
      {"shl", Typed<2, ShiftLeft>},
      {"shr", Typed<2, ShiftRight>},
      {"sub", AddOrSubtract<std::minus<Bits>>},
      {"subc", WithCarry},
      {"xor", Untyped<2, std::bit_xor<Bits>>},
  };
}

}  // namespace argand::gpusim
