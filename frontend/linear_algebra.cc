#include "frontend/linear_algebra.h"

#include "frontend/graph.h"
#include "frontend/views.h"

namespace argand {
namespace {

Shape Joined(ir::Dims leading, ir::Dims trailing) {
  Shape shape = leading.vec();
  llvm::append_range(shape, trailing);
  return shape;
}

ir::Dims BatchOf(const Tensor& x) {
  return ir::Dims(x.shape()).drop_back(std::min<int64_t>(x.rank(), 2));
}

Tensor Product(const Tensor& a, const Tensor& b) {
  return frontend::Graph::Apply({a, b}, [](frontend::Vals v) { return ir::Matmul(v[0], v[1]); });
}

}  // namespace

Tensor Matmul(const Tensor& a, const Tensor& b, Location at) {
  const CallScope scope("matmul", at);
  if (!a.ok() || !b.ok()) return Product(a, b);
  if (a.rank() == 0 || b.rank() == 0) {
    return a.Reject("each operand needs an axis, but got ", a.type_name(), " and ", b.type_name());
  }
  const int64_t m = a.rank() == 1 ? 1 : a.shape()[a.rank() - 2];
  const int64_t k = a.shape().back();
  const int64_t n = b.rank() == 1 ? 1 : b.shape().back();
  if (const int64_t rows = b.shape()[BatchOf(b).size()]; rows != k) {
    return a.Reject("contracted sizes must match, but lhs ", a.type_name(), " has ", k, " and rhs ",
                    b.type_name(), " has ", rows);
  }
  const std::optional<Shape> batch = ir::BroadcastShapes(BatchOf(a), BatchOf(b));
  if (!batch) {
    return a.Reject("leading sizes must broadcast, but got ", a.type_name(), " and ",
                    b.type_name());
  }

  Shape result = *batch;
  if (a.rank() > 1) result.push_back(m);
  if (b.rank() > 1) result.push_back(n);
  if (b.rank() <= 2) {
    // One tall product, whose gradient for b then needs no sum over the batch.
    return Reshape(Product(Reshape(a, {ElementCount(*batch) * m, k}), Reshape(b, {k, n})), result);
  }
  return Reshape(
      Product(Broadcast(a, Joined(*batch, {m, k})), Broadcast(b, Joined(*batch, {k, n}))), result);
}

}  // namespace argand
