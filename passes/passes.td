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
