// Moves, selections and conversions between registers.
#include <algorithm>
#include <cmath>

#include "tests/gpusim/ptx/statement.h"

namespace argand::gpusim {
namespace {

// In the order of the modifiers rn, rz, rm, rp.
enum class Rounding { kNearest, kZero, kDown, kUp };

Action Move(Statement& s) {
  const Type type = s.TakeType();
  s.ExpectOperands(2);
  const bool unpack = s.Vector(0).size() > 1;
  const std::vector<Register>& parts = s.Vector(unpack ? 0 : 1);
  if (parts.size() == 1) return Lanewise<1>(s, [](Bits a) { return a; });
  const Type part = {Type::kUnsigned, type.bits / static_cast<int>(parts.size())};
  if (part.bits < 8) s.Reject();
  return [unpack, parts, part, whole = s.Scalar(unpack ? 1 : 0)](Warp& warp) {
    ForEachLane(warp.active, [&](int lane) {
      Bits value = unpack ? warp[whole][lane] : 0;
      for (size_t i = 0; i < parts.size(); ++i) {
        if (unpack) warp[parts[i]][lane] = value >> (i * part.bits);
        if (!unpack) value |= part.Extend(warp[parts[i]][lane]) << (i * part.bits);
      }
      warp[whole][lane] = value;
    });
  };
}

Action Select(Statement& s) {
  s.TakeType();
  return Lanewise<3>(s, [](Bits a, Bits b, Bits which) { return b ^ ((a ^ b) & -(which & 1)); });
}

double RoundToInteger(double value, Rounding rounding) {
  if (rounding == Rounding::kNearest) return std::nearbyint(value);
  if (rounding == Rounding::kZero) return std::trunc(value);
  return rounding == Rounding::kDown ? std::floor(value) : std::ceil(value);
}

// Rounds to nearest, then steps to the neighbour if that went the wrong way.
template <typename Real>
Bits RoundToFloat(Type type, Real value, Rounding rounding) {
  const Bits nearest = type.FromReal(value);
  if (rounding == Rounding::kNearest) return nearest;
  const Real magnitude = std::abs(type.ToDouble(nearest));
  const bool away = rounding == (value < 0 ? Rounding::kDown : Rounding::kUp);
  if (away) return magnitude < std::abs(value) ? nearest + 1 : nearest;
  return magnitude > std::abs(value) ? nearest - 1 : nearest;
}

// Exact where long double has a 64-bit significand.
long double IntegerValue(Type type, Bits bits) {
  if (type.is_signed()) return static_cast<int64_t>(type.Extend(bits));
  return type.Extend(bits);
}

Bits Saturate(Type type, long double value) {
  if (std::isnan(value)) return type.bits == 64 ? type.top_bit() : 0;
  const Bits lowest = type.is_signed() ? type.top_bit() : 0;
  value = std::clamp(value, IntegerValue(type, lowest), IntegerValue(type, lowest - 1));
  return type.is_signed() ? static_cast<int64_t>(value) : static_cast<Bits>(value);
}

Action ConvertInteger(Statement& s, Type to, Type from) {
  if (to.is_float()) {
    const auto rounding = static_cast<Rounding>(s.TakeOne({"rn", "rz", "rm", "rp"}));
    return Lanewise<1>(s,
                       [=](Bits a) { return RoundToFloat(to, IntegerValue(from, a), rounding); });
  }
  if (s.Take("sat")) {
    return Lanewise<1>(s, [=](Bits a) { return Saturate(to, IntegerValue(from, a)); });
  }
  return Lanewise<1>(s, [=](Bits a) { return to.Extend(from.Extend(a)); });
}

Action ConvertFloat(Statement& s, Type to, Type from) {
  const std::optional<int> integral = s.TakeAny({"rni", "rzi", "rmi", "rpi"});
  const bool flush = s.Take("ftz");
  const bool saturate = s.Take("sat");
  const auto read = [=](Bits a) {
    const double value = from.ToDouble(flush && from.bits == 32 ? from.Flush(a) : a);
    return integral ? RoundToInteger(value, static_cast<Rounding>(*integral)) : value;
  };
  if (!to.is_float()) {
    if (!integral) s.Reject("an integer rounding is missing");
    return Lanewise<1>(s, [=](Bits a) { return Saturate(to, read(a)); });
  }
  const auto rounding = static_cast<Rounding>(s.TakeAny({"rn", "rz", "rm", "rp"}).value_or(0));
  const auto convert = [=, relu = s.Take("relu")](Bits a) {
    double value = read(a);
    if (saturate) value = value > 0 ? std::fmin(value, 1.0) : 0.0;
    if (relu && value < 0) value = 0;
    const Bits result = RoundToFloat(to, value, rounding);
    return flush && to.bits == 32 ? to.Flush(result) : result;
  };
  if (to.count == 1) return Lanewise<1>(s, convert);
  return Lanewise<2>(s, [=](Bits high, Bits low) { return convert(high) << 16 | convert(low); });
}

Action Convert(Statement& s) {
  const Type to = s.TakeType();
  const Type from = s.TakeType();
  if (from.count != 1) s.Reject();
  return from.is_float() ? ConvertFloat(s, to, from) : ConvertInteger(s, to, from);
}

Action ConvertAddress(Statement& s) {
  constexpr std::array<Bits, 5> kWindows = {0, 0, kSharedWindow, kLocalWindow, kLocalWindow};
  const Bits window = kWindows[s.TakeOne({"global", "const", "shared", "local", "param"})];
  s.TakeOne({"u64"});
  return Lanewise<1>(s, [step = s.Take("to") ? -window : window](Bits a) { return a + step; });
}

}  // namespace

InstructionTable MoveInstructions() {
  return {{"cvt", Convert}, {"cvta", ConvertAddress}, {"mov", Move}, {"selp", Select}};
}

}  // namespace argand::gpusim
