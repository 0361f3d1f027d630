// Every op of the dialect. Those defined here structure a step; the included ones compute.

include "mlir/Interfaces/InferTypeOpInterface.td"
include "ir/base.td"
include "ir/collective_ops.td"
include "ir/indexed_ops.td"
include "ir/pointwise_ops.td"
include "ir/signal_ops.td"
include "ir/tensor_ops.td"

def InitialOp : Argand_Op<"initial", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The value that a state starts with, unless the user loads or binds another";
  let description = "(C1) It is the state's only initial value, and has the state's type.";
  let arguments = (ins StrAttr:$state, Argand_Elements:$value);
  let assemblyFormat = "$state attr-dict `=` $value";
  let hasVerifier = 1;
}

def GradOp : Argand_Op<"grad", [Pure]> {
  let summary = "The gradient of `y` with respect to each of `xs`";
  let description = [{
    Any earlier value can be an x, and `y` may itself depend on gradients. `seed` is the gradient
    that arrives at `y`. The convention is PyTorch's: the gradient of a real L at z = x + iy is
    dL/dx + i dL/dy, and a real x receives the real part. An x that `y` does not depend on gets 0.

    (C1) `y` and each x are float or complex, and each result has the type of its x.
    (C2) The seed has y's shape, and is complex only if `y` is.
  }];
  let arguments = (ins Argand_Tensor:$y, Argand_Tensor:$seed, Variadic<Argand_Tensor>:$xs);
  let results = (outs Variadic<Argand_Tensor>:$gradients);
  let assemblyFormat = [{
    $y `seed` $seed `wrt` `(` $xs `)` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def CustomGradientOp : Argand_Op<"custom_gradient", [Pure, SingleBlock]> {
  let summary = "`ys`, whose gradients reach `xs` by the user's rule and not by the ops between";
  let description = [{
    The rule takes the op's results and then the gradient that arrives at each, and yields one
    gradient for each x. It may use any earlier value, and is differentiated in turn.

    (C1) The results have the types of `ys`, and the rule takes those types twice.
    (C2) The rule yields the shape of each x, and all of these are float or complex.
  }];
  let arguments = (ins Variadic<Argand_Tensor>:$ys_and_xs);
  let results = (outs Variadic<Argand_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$rule);
  let assemblyFormat = [{
    `(` $ys_and_xs `)` attr-dict `:` functional-type($ys_and_xs, $outputs) $rule
  }];
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYs() { return getOperands().take_front(getNumResults()); }
    ::mlir::OperandRange getXs() { return getOperands().drop_front(getNumResults()); }
  }];
  let hasRegionVerifier = 1;
}

def RecomputeOp : Argand_Primitive<"recompute",
    "x again, as a value of its own that exists only once y does", [], ["getPromotedOperands"]> {
  let description = [{
    What is computed from the result is not merged with what was computed from x, and runs after y.
    Gradient checkpointing uses it. The result has x's type, and y may have any.
  }];
  let arguments = (ins Argand_Tensor:$x, Argand_Tensor:$y);
  let assemblyFormat = Syntax<"$x `after` $y", ["x", "y"]>.format;
}

def FusionOp : Argand_Op<"fusion", [RecursiveMemoryEffects, IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run in one loop nest, with only their results reaching memory";
  let description = [{
    The loops run over `domain`. A result has an element for each point of the domain, or one for
    each point of its axes that are not `reduced`. Neighbouring fusions that name the same
    `kernel` are independent sections of one launch.

    (C1) The body takes the operands' types and yields the results' types.
    (C2) The reduced axes are axes of the domain, in increasing order.
    (C3) Each result has as many elements as the domain, with or without its reduced axes,
    except under the schedule `attention`.
  }];
  let arguments = (ins Variadic<Argand_Tensor>:$inputs, StrAttr:$kernel, Argand_Schedule:$schedule,
                       DenseI64ArrayAttr:$domain, DenseI64ArrayAttr:$reduced);
  let results = (outs Variadic<Argand_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kernel $schedule `over` $domain `reducing` $reduced `(` $inputs `)` attr-dict
    `:` functional-type($inputs, $outputs) $region
  }];
  let hasRegionVerifier = 1;
}

def YieldOp : Argand_Op<"yield", [Pure, Terminator, ParentOneOf<["CustomGradientOp", "FusionOp"]>]> {
  let summary = "The results of the enclosing op";
  let arguments = (ins Variadic<Argand_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
