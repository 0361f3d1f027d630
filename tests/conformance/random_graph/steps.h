// The steps that grow a graph. Each states the bound of its result, keeps away from poles and
// branch cuts, and gives an op with a jump or a kink only exact operands.
#pragma once

#include "tests/conformance/random_graph/pool.h"

namespace argand::conformance {

Node Arithmetic(Pool& pool);
Node Smooth(Pool& pool);
Node Jump(Pool& pool);
Node Choice(Pool& pool);
Node Integral(Pool& pool);
Node Conversion(Pool& pool);

Node View(Pool& pool);
Node Concatenation(Pool& pool);
Node Reduction(Pool& pool);
Node Product(Pool& pool);
Node Gradient(Pool& pool);

Node Gathering(Pool& pool);
Node Scattering(Pool& pool);
Node Recurrence(Pool& pool);
Node Sampling(Pool& pool);
Node Transform(Pool& pool);
Node Sliding(Pool& pool);

// A node that broadcasts to x's shape.
Node Partner(Pool& pool, const Node& x);
Node WithAnAxis(Pool& pool);
int64_t AnyAxis(Pool& pool, const Node& x);
// Wide enough for the sum of `count` products.
Node Summable(const Node& x, int64_t count);
// A shape of that many elements.
Shape Refactored(Pool& pool, int64_t size);

}  // namespace argand::conformance
