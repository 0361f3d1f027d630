// Complex arithmetic as branch-free formulas over real tensors.
//
// Errors are a few ulps of the result's modulus, over the whole exponent range. Branch cuts follow
// the signs of zeros, and infinities and NaNs come out as in C99 or PyTorch.
#pragma once

#include "ir/builder.h"

namespace argand::passes {

// A complex tensor as two f32 or f64 tensors that broadcast to its shape. A part that is a constant
// zero counts as absent, as for the real operands of C99: it costs nothing and makes no NaN.
struct Parts {
  ir::Val re, im;
};

bool IsZero(ir::Val part);

Parts operator-(Parts z);
Parts Conj(Parts z);
ir::Val Abs(Parts z);
Parts Sign(Parts z);
Parts Sqrt(Parts z);
Parts Exp(Parts z);
Parts Expm1(Parts z);
Parts Log(Parts z);
Parts Log1p(Parts z);
Parts Sin(Parts z);
Parts Cos(Parts z);
Parts Tanh(Parts z);

Parts operator+(Parts z, Parts w);
Parts operator-(Parts z, Parts w);
Parts operator*(Parts z, Parts w);
Parts operator/(Parts z, Parts w);
// exp(w log z), whose error grows with |w log z|.
Parts Pow(Parts z, Parts w);
ir::Val Equal(Parts z, Parts w);
ir::Val NotEqual(Parts z, Parts w);

// The parts have their tensors' full shapes.
Parts Matmul(Parts z, Parts w);

}  // namespace argand::passes
