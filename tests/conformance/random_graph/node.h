// A tensor of a random graph, with what is known of its values before it runs.
#pragma once

#include <set>

#include "frontend/frontend.h"

namespace argand::conformance {

// Operands are at most this large, so that no op magnifies an error by much.
inline constexpr double kOperandBound = 3;

struct Node {
  // Every back end gives the same bits, in whatever order it adds. Only then is a jump safe.
  bool exact() const { return grid > 0; }
  DType dtype() const { return tensor.dtype(); }
  const Shape& shape() const { return tensor.shape(); }
  int64_t rank() const { return tensor.rank(); }
  int64_t size() const { return tensor.size(); }

  Tensor tensor;
  // No element has a greater modulus.
  double bound = 0;
  // Each part of each element is a multiple of this power of two. 0 if any op has rounded.
  double grid = 0;
  // The tolerance of the coarsest dtype that has rounded on the way here.
  double error = 0;
  // The same for all dtypes on the way, since a gradient rounds in each.
  double gradient_error = 0;
  // The positions in the pool of the floats and complex numbers that it comes from.
  std::set<size_t> ancestors;
};

// `grid` is what the result's would be if its dtype had digits enough.
Node Derive(const Tensor& tensor, const std::vector<Node>& operands, double bound, double grid = 0);
// For a result whose elements are among its operands'.
Node Rearranged(const Tensor& tensor, const std::vector<Node>& operands);

// Scaled or folded to at most kOperandBound, or to 16 if it is an integer.
Node Tamed(const Node& x);
// In `dtype`, by way of the real part if need be. Only an exact x may become an integer.
Node Cast(const Node& x, DType dtype);

inline Node Inexact(const Node& x, DType least = DType::kF16) {
  return x.dtype() >= least ? x : Tamed(Cast(x, std::max(least, DType::kF32)));
}
inline Node NotBool(const Node& x) { return x.dtype() == DType::kBool ? Cast(x, DType::kI32) : x; }
inline Node NotComplex(const Node& x) { return Cast(x, RealOf(x.dtype())); }

}  // namespace argand::conformance
