// The graph-to-graph passes, in the order that codegen/pipeline.cc runs them.

include "mlir/Pass/PassBase.td"

def ArchOption : Option<"arch", "arch", "std::string", "\"x86-64-v3\"",
                        "The machine to compile for, such as x86-64-v4, aarch64 or sm_90">;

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

def DataParallel : Pass<"data-parallel", "::mlir::ModuleOp"> {
  let summary = "Average the gradients over the ranks, and keep all state the same on each";
  let description = [{
    Runs between `infer-dtypes` and `autodiff`. A gradient is averaged if it updates the state that
    it was taken for, and so is each 0-d float output. An assignment that one rank would skip, all
    skip. Any other state that would differ between ranks takes rank 0's value.
  }];
}

def FormAttention : Pass<"form-attention", "::mlir::func::FuncOp"> {
  let summary = "Replace a softmax between two matmuls with `attention`";
  let description = [{
    Runs between `infer-dtypes` and `autodiff`, for a GPU. What scales, shifts or masks the scores,
    and what scales the weights, moves into the op's operands.
  }];
}

def Autodiff : Pass<"autodiff", "::mlir::func::FuncOp"> {
  let summary = "Replace each `grad` with the ops that compute it, in reverse mode";
}

def BucketCollectives : Pass<"bucket-collectives", "::mlir::func::FuncOp"> {
  let summary = "Choose the collectives that share a call, and give each rank its own random numbers";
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

def Legalize : Pass<"legalize", "::mlir::func::FuncOp"> {
  let summary = "Rewrite matmuls and reductions into the forms that a machine's kernels are good at";
  let description = [{
    A product with nothing to reuse becomes a reduction, 16-bit sums accumulate in f32, and a
    reduction with too few results to keep the machine busy gets two stages.
  }];
  let options = [
    ArchOption,
    Option<"tf32", "tf32", "bool", "false", "cuBLAS may round f32 factors to TF32">,
    Option<"tf32_convolutions", "tf32-convolutions", "bool", "false", "cuDNN may">,
  ];
}

def Fuse : Pass<"fuse", "::mlir::func::FuncOp"> {
  let summary = "Gather all the ops into fusions, each of which runs in one loop nest";
  let description = [{
    Cheap ops are copied into each fusion that needs them. All state is written by the last kernel,
    so that a step which fails has changed nothing.
  }];
  let options = [
    ArchOption,
    Option<"explain", "explain", "bool", "false", "Say in a remark why two neighbours stay apart">,
    Option<"tf32", "tf32", "bool", "false", "f32 products keep no more bits than TF32 has">,
    Option<"relu_drops_nan", "relu-drops-nan", "bool", "false",
           "A ReLU after a library's product may turn a NaN into 0">,
  ];
}

def LowerComplex : Pass<"lower-complex", "::mlir::func::FuncOp"> {
  let summary = "Split the complex values in fusions into real and imaginary tensors";
  let description = [{
    Library fusions stay as they are. In the others, a complex value is afterwards either an
    argument or a non-splat constant, which only `real`, `imag` and `yield` use, or the result of a
    `complex`, which only `yield` or a `scan` uses. `simplify` keeps that form. A complex
    `reduce prod` is an error.
  }];
}

def PackKernels : Pass<"pack-kernels", "::mlir::func::FuncOp"> {
  let summary = "Let small fusions that could run at the same time share one launch";
  let options = [ArchOption];
}

def PlanMemory : Pass<"plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Lay the temporaries out in one arena, and make it safe to update state in place";
}
