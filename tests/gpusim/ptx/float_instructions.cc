// Floating-point arithmetic. An .approx instruction gives the host's result, which is inside its
// documented bound but is not the hardware's.
#include <cfenv>
#include <cmath>
#include <functional>

#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {
namespace {

constexpr Type kF32 = {Type::kFloat, 32};

// The modifiers that adjust operands and results.
struct Adjustments {
  explicit Adjustments(Statement& s)
      : flush(s.Take("ftz")), saturate(s.Take("sat")), relu(s.Take("relu")) {}

  bool any() const { return flush || saturate || relu; }
  double Operand(Type type, Bits bits) const {
    return type.ToDouble(flush ? type.Flush(bits) : bits);
  }
  Bits Result(Type type, double value) const {
    if (saturate) value = value > 0 ? std::fmin(value, 1.0) : 0.0;
    if (relu && value < 0) value = 0;
    return flush ? type.Flush(type.FromReal(value)) : type.FromReal(value);
  }

  bool flush;
  bool saturate;
  bool relu;
};

Action WithRounding(int mode, Action action) {
  return [mode, action = std::move(action)](Warp& warp) {
    std::fesetround(mode);
    action(warp);
    std::fesetround(FE_TONEAREST);
  };
}

// `function` is generic over float and double. The 16-bit types compute in double and round once.
template <size_t kArity, typename Callable>
Action Apply(Statement& s, Callable function) {
  const Type type = s.TakeType();
  const Adjustments adjust(s);
  if (type.bits == 32 && !adjust.any()) {
    return Lanewise<kArity>(s, [function](auto... x) {
      return kF32.FromReal(function(std::bit_cast<float>(static_cast<uint32_t>(x))...));
    });
  }
  if (type.bits == 64 && !adjust.any()) {
    return Lanewise<kArity>(s, [function](auto... x) {
      return std::bit_cast<Bits>(function(std::bit_cast<double>(x)...));
    });
  }
  return Lanewise<kArity>(s, [=](auto... x) {
    if (type.bits == 32) {
      return adjust.Result(kF32, function(static_cast<float>(adjust.Operand(kF32, x))...));
    }
    Bits result = 0;
    for (int shift = 0; shift < 16 * type.count; shift += 16) {
      result |= adjust.Result(type, function(adjust.Operand(type, x >> shift)...)) << shift;
    }
    return result;
  });
}

template <size_t kArity, typename Callable>
Action Rounded(Statement& s, Callable function) {
  const std::optional<int> directed = s.TakeAny({"rz", "rm", "rp"});
  if (!directed) s.TakeAny({"rn", "approx", "full"});
  Action action = Apply<kArity>(s, function);
  if (!directed) return action;
  return WithRounding(std::array{FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[*directed], action);
}

template <typename Operation>
Action Binary(Statement& s) {
  return Rounded<2>(s, Operation());
}

Action FusedMultiplyAdd(Statement& s) {
  return Rounded<3>(s, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

Action Reciprocal(Statement& s) {
  return Rounded<1>(s, [](auto a) { return 1 / a; });
}

Action SquareRoot(Statement& s) {
  return Rounded<1>(s, [](auto a) { return std::sqrt(a); });
}

Action Approximate(Statement& s, double (*function)(double)) {
  s.TakeOne({"approx"});
  return Apply<1>(s, [function](auto a) { return static_cast<decltype(a)>(function(a)); });
}

// Only the sign changes, so a NaN keeps its payload.
Action ChangeSign(Statement& s) {
  const Type type = s.TakeType();
  const Bits signs = type.count == 2 ? type.top_bit() << 16 | type.top_bit() : type.top_bit();
  if (s.opcode() == "copysign") {
    return Lanewise<2>(s, [signs](Bits a, Bits b) { return (a & signs) | (b & ~signs); });
  }
  return Lanewise<1>(s, [=, negate = s.opcode() == "neg", flush = s.Take("ftz")](Bits a) {
    if (flush && type.count == 2) a = type.Flush(a >> 16) << 16 | (type.Flush(a) & type.mask());
    if (flush && type.count == 1) a = type.Flush(a);
    return negate ? a ^ signs : a & ~signs;
  });
}

Action Extremum(Statement& s) {
  return Apply<2>(s, [is_max = s.opcode() == "max", keep_nan = s.Take("NaN")](auto a, auto b) {
    if (std::isnan(a)) return keep_nan ? a : b;
    if (std::isnan(b)) return keep_nan ? b : a;
    const bool a_is_less = a < b || (a == b && std::signbit(a));
    return a_is_less == is_max ? b : a;
  });
}

// Takes the comparison and the operands' type, and returns a function whose bit 0 is the answer.
auto TakeComparison(Statement& s) {
  // Each name's position plus one has a bit for less, equal, greater and unordered.
  const Bits outcomes = 1 + s.TakeOne({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                       "equ", "leu", "gtu", "neu", "geu"});
  return [outcomes, type = s.TakeType(), adjust = Adjustments(s)](Bits left, Bits right) {
    const double a = adjust.Operand(type, left);
    const double b = adjust.Operand(type, right);
    return outcomes >> (std::isunordered(a, b) ? 3 : (a >= b) + (a > b));
  };
}

Action Compare(Statement& s) {
  const bool packed = s.Has("f16x2") || s.Has("bf16x2");
  const auto compare = TakeComparison(s);
  if (!packed) return SetPredicate(s, compare);
  s.ExpectOperands(3);
  if (s.Vector(0).size() != 2) s.Reject();
  return [compare, results = s.Vector(0), a = s.Scalar(1), b = s.Scalar(2)](Warp& warp) {
    ForEachLane(warp.active, [&](int lane) {
      warp[results[0]][lane] = compare(warp[a][lane], warp[b][lane]);
      warp[results[1]][lane] = compare(warp[a][lane] >> 16, warp[b][lane] >> 16);
    });
  };
}

Action Test(Statement& s) {
  const int test = s.TakeOne({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  return Lanewise<1>(s, [test, type = s.TakeType()](Bits bits) {
    const double a = type.ToDouble(bits);
    const bool subnormal = type.ToDouble(type.Flush(bits)) == 0 && a != 0;
    const bool finite = std::isfinite(a);
    return std::array{finite,        std::isinf(a),        !std::isnan(a),
                      std::isnan(a), finite && !subnormal, subnormal}[test];
  });
}

}  // namespace

InstructionTable FloatInstructions() {
  return {
      {"abs", ChangeSign},
      {"add", Binary<std::plus<>>},
      {"copysign", ChangeSign},
      {"cos", [](Statement& s) { return Approximate(s, std::cos); }},
      {"div", Binary<std::divides<>>},
      {"ex2", [](Statement& s) { return Approximate(s, std::exp2); }},
      {"fma", FusedMultiplyAdd},
      {"lg2", [](Statement& s) { return Approximate(s, std::log2); }},
      {"mad", FusedMultiplyAdd},
      {"max", Extremum},
      {"min", Extremum},
      {"mul", Binary<std::multiplies<>>},
      {"neg", ChangeSign},
      {"rcp", Reciprocal},
      {"rsqrt", [](Statement& s) { return Approximate(s, [](double a) { return 1 / sqrt(a); }); }},
      {"setp", Compare},
      {"sin", [](Statement& s) { return Approximate(s, std::sin); }},
      {"sqrt", SquareRoot},
      {"sub", Binary<std::minus<>>},
      {"tanh", [](Statement& s) { return Approximate(s, std::tanh); }},
      {"testp", Test},
  };
}

}  // namespace argand::gpusim
