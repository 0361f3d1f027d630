// The graph-to-graph passes, in the order that codegen/pipeline.cc runs them.

include "mlir/Pass/PassBase.td"

def InferDTypes : Pass<"infer-dtypes", "::mlir::ModuleOp"> {
  let summary = "Apply the precision policy and make every conversion explicit";
  let description = [{
    Afterwards there are no literals, and the promoted operands of each op have one dtype. The
    later passes rely on that. Running the pass again changes nothing.

    Arithmetic between a 16-bit float and a literal computes in f32. Under `bf16-mixed` states,
    inputs, outputs and reductions are f32, and each real matmul converts to bf16 and back.
  }];
  let options = [Option<"precision", "precision", "std::string", "", "64, 32, bf16-mixed or unset">];
}

def Autodiff : Pass<"autodiff", "::mlir::func::FuncOp"> {
  let summary = "Replace each `grad` with the ops that compute it, in reverse mode";
}

def Simplify : Pass<"simplify", "::mlir::func::FuncOp"> {
  let summary = "Apply algebraic identities and merge common subexpressions";
  let description = [{
    Runs after `infer-dtypes` and `autodiff`, and also inside fusions. There is no fast-math: NaNs,
    infinities and accuracy are kept, and only x + 0 may lose the sign of a zero.

    Afterwards a repeated number is a broadcast of a 0-d constant, no other op computes or reads an
    empty tensor, broadcasts lie below pointwise ops, and `conj` lies below views.
  }];
}

def LowerComplex : Pass<"lower-complex", "::mlir::func::FuncOp"> {
  let summary = "Split the complex values in fusions into real and imaginary tensors";
  let description = [{
    Library fusions stay as they are. In the others, a complex value is afterwards either an
    argument or a non-splat constant, which only `real`, `imag` and `yield` use, or the result of a
    `complex`, which only `yield` uses. `simplify` keeps that form. A complex `reduce prod` is an
    error.
  }];
}
