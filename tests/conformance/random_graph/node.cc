#include "tests/conformance/random_graph/node.h"

#include <cmath>

namespace argand::conformance {
namespace {

struct Format {
  int digits;
  double tolerance;
};

Format FormatOf(DType dtype) {
  switch (RealOf(dtype)) {
    case DType::kBF16:
      return {8, 0x1p-4};
    case DType::kF16:
      return {11, 0x1p-7};
    case DType::kF32:
      return {24, 0x1p-17};
    default:
      return {53, 0x1p-46};
  }
}

}  // namespace

Node Derive(const Tensor& tensor, const std::vector<Node>& operands, double bound, double grid) {
  Node node = {.tensor = tensor, .bound = bound, .grid = grid};
  if (!IsInexact(node.dtype())) {
    if (node.dtype() == DType::kBool) node.bound = 1;
    // Negative numbers wrap.
    if (node.dtype() == DType::kU8) node.bound = 255;
    node.grid = 1;
    return node;
  }
  const Format format = FormatOf(node.dtype());
  // The lower limit is f16's least normal number.
  if (grid < 0x1p-14 || bound > std::ldexp(grid, format.digits)) node.grid = 0;
  node.error = node.exact() ? 0 : format.tolerance;
  node.gradient_error = format.tolerance;
  for (const Node& operand : operands) {
    node.error = std::max(node.error, operand.error);
    node.gradient_error = std::max(node.gradient_error, operand.gradient_error);
    node.ancestors.insert(operand.ancestors.begin(), operand.ancestors.end());
  }
  return node;
}

Node Rearranged(const Tensor& tensor, const std::vector<Node>& operands) {
  double bound = 0;
  double grid = 1;
  for (const Node& operand : operands) {
    bound = std::max(bound, operand.bound);
    grid = std::min(grid, operand.grid);
  }
  Node node = Derive(tensor, operands, bound, grid);
  if (std::ranges::all_of(operands, [&](const Node& x) { return x.dtype() == node.dtype(); })) {
    node.bound = bound;
  }
  return node;
}

Node Tamed(const Node& x) {
  if (x.bound <= (IsInexact(x.dtype()) ? kOperandBound : 16)) return x;
  if (!IsInexact(x.dtype())) return {.tensor = Rem(x.tensor, 7), .bound = 6, .grid = 1};
  if (std::isinf(x.bound)) {
    const Tensor wide = Convert(x.tensor, std::max(x.dtype(), DType::kF32));
    return Derive(wide / Sqrt(1 + Real(wide * Conj(wide))), {x}, 1);
  }
  const double scale = std::exp2(-std::ceil(std::log2(x.bound / kOperandBound)));
  return Derive(x.tensor * scale, {x}, x.bound * scale, x.grid * scale);
}

Node Cast(const Node& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (IsComplex(x.dtype()) && !IsComplex(dtype)) {
    return Cast(Rearranged(Real(x.tensor), {x}), dtype);
  }
  return Rearranged(Convert(x.tensor, dtype), {x});
}

}  // namespace argand::conformance
