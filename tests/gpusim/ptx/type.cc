#include "tests/gpusim/ptx/type.h"

#include <map>

namespace argand::gpusim {

std::optional<Type> Type::Parse(const std::string& name) {
  static const auto& types = *new std::map<std::string, Type>{
      {"pred", {kUnsigned, 1}},     {"b8", {kUnsigned, 8}},      {"b16", {kUnsigned, 16}},
      {"b32", {kUnsigned, 32}},     {"b64", {kUnsigned, 64}},    {"u8", {kUnsigned, 8}},
      {"u16", {kUnsigned, 16}},     {"u32", {kUnsigned, 32}},    {"u64", {kUnsigned, 64}},
      {"s8", {kSigned, 8}},         {"s16", {kSigned, 16}},      {"s32", {kSigned, 32}},
      {"s64", {kSigned, 64}},       {"f16", {kFloat, 16}},       {"f32", {kFloat, 32}},
      {"f64", {kFloat, 64}},        {"f16x2", {kFloat, 16, 2}},  {"bf16", {kBFloat, 16}},
      {"bf16x2", {kBFloat, 16, 2}}, {"s16x2", {kSigned, 16, 2}}, {"u16x2", {kUnsigned, 16, 2}}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace argand::gpusim
