// The graph-to-graph passes, in the order that pipeline.cc runs them. Each one's source opens with
// an example.

include "mlir/Pass/PassBase.td"

def ArchOption : Option<"arch", "arch", "std::string", "\"x86-64-v3\"",
                        "The machine to compile for, such as x86-64-v4, aarch64 or sm_90">;
def Tf32Option : Option<"tf32", "tf32", "bool", "false", "cuBLAS may round f32 factors to TF32">;
def ReluOption : Option<"relu_drops_nan", "relu-drops-nan", "bool", "false",
                        "A ReLU after a library's product may turn a NaN into 0">;

def HistoryOption : Option<"history_bytes", "history-bytes", "int64_t", "256 << 20",
                           "The most that a loop keeps of its trips, if it has a choice">;

class EntryPass<string flag, string summary_, list<Option> options_ = []>
    : Pass<flag, "::mlir::func::FuncOp"> {
  let summary = summary_;
  let options = options_;
  let dependentDialects = ["::argand::plan::PlanDialect"];
}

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

def ForwardDerivatives : EntryPass<"forward-derivatives",
    "Compute derivatives by a sample's own inputs in Taylor mode, where that is less work"> {
  let description = [{
    Runs between `infer-dtypes` and `autodiff`. Afterwards there is no `derivative`. Each choice is
    noted, with the reason, in the entry point's attribute `argand.derivatives`.
  }];
}

def DataParallel : Pass<"data-parallel", "::mlir::ModuleOp"> {
  let summary = "Average the gradients over the ranks, and keep all state the same on each";
  let description = [{
    Runs between `infer-dtypes` and `autodiff`. A gradient is averaged if it updates the state that
    it was taken for, and so is each 0-d float output. An assignment that one rank would skip, all
    skip. Any other state that would differ between ranks takes rank 0's value.
  }];
}

def DropIdleStops : EntryPass<"drop-idle-stops",
    "Bypass each `stop_gradient` that no gradient would reach">;

def MergeContractions : EntryPass<"merge-contractions",
    "Multiply tiny matrices together before they are applied to a large tensor">;

def BatchFormulas : EntryPass<"batch-formulas",
    "Compute like formulas of tiny tensors side by side">;

def RollLoops : EntryPass<"roll-loops", "Replace ops that repeat with a `scan_loop`"> {
  let description = [{
    Runs between `infer-dtypes` and `autodiff`. A repetition that it has to leave is noted, with the
    reason, in the entry point's attribute `argand.loops`.
  }];
}

def FormAttention : EntryPass<"form-attention",
    "Replace a softmax between two matmuls with `attention`", [ArchOption]> {
  let description = [{
    Runs before `autodiff`, if the target has a kernel for it. What scales, shifts or masks the
    scores, and what scales the weights, moves into the op's operands.
  }];
}

def InlineComposites : EntryPass<"inline-composites",
    "Replace each composite that no later stage wants with its body", [ArchOption, Tf32Option]>;

def Autodiff : EntryPass<"autodiff", "Replace each `grad` with the ops that compute it",
                         [HistoryOption]>;

def BucketCollectives : EntryPass<"bucket-collectives",
    "Choose the collectives that share a call, and give each rank its own random numbers">;

def Simplify : EntryPass<"simplify", "Apply algebraic identities and merge common subexpressions"> {
  let description = [{
    Runs after `infer-dtypes` and `autodiff`, and also inside fusions. There is no fast-math: NaNs,
    infinities and accuracy are kept, and only x + 0 may lose the sign of a zero.

    Afterwards a repeated number is a broadcast of a 0-d constant, no other op computes or reads an
    empty tensor, broadcasts lie below pointwise ops, and `conj` lies below views.
  }];
}

def HoistFromLoops : EntryPass<"hoist-from-loops",
    "Do before or after a loop, for all trips at once, what need not be done within it",
    [ArchOption, HistoryOption]>;

def TileTrips : EntryPass<"tile-trips",
    "Cut a long loop into chunks, so that what leaves the inner loop stays in cache", [ArchOption]>;

def SplitRows : EntryPass<"split-rows",
    "Make a loop resident, with a band of its independent rows for each task", [ArchOption]>;

def LegalizeSolvers : EntryPass<"legalize-solvers",
    "Pose each solver for a kernel or a library, and cut large ones into blocks", [ArchOption]>;

def AlignLoops : EntryPass<"align-loops",
    "Pad the rows that loops read and write to the target's alignment", [ArchOption]>;

def FollowLayouts : EntryPass<"follow-layouts",
    "Pose each product in the layout that its neighbours have", [ArchOption]>;

def LegalizeFft : EntryPass<"legalize-fft",
    "Prune each transform, and make it kernels, library calls or products", [ArchOption]>;

def LegalizeOps : EntryPass<"legalize-ops",
    "Rewrite ops into the forms that the target's kernels are good at",
    [ArchOption, Tf32Option,
     Option<"tf32_convolutions", "tf32-convolutions", "bool", "false", "cuDNN may, too">]>;

def SplitSegments : EntryPass<"split-segments",
    "Put a barrier where a checkpoint is computed again, and after collectives">;

def IsolateRoots : EntryPass<"isolate-roots", "Mark the values that must be computed only once",
    [ArchOption, Tf32Option, ReluOption]>;

def ChooseRoots : EntryPass<"choose-roots",
    "Mark the values that are better stored than computed again", [ArchOption]>;

def FormFusions : EntryPass<"form-fusions",
    "Gather all the ops into fusions, each of which runs in one loop nest",
    [ArchOption, Tf32Option, ReluOption,
     Option<"explain", "explain", "bool", "false", "Say in a remark why two neighbours stay apart">]>;

def UpgradeFusions : EntryPass<"upgrade-fusions", "Turn the fusions of format version 1 into today's">;

def LowerComplex : EntryPass<"lower-complex",
    "Split the complex values in fusions into real and imaginary tensors"> {
  let description = [{
    Library fusions stay as they are. In the others, a complex value is afterwards either an
    argument or a non-splat constant, which only `real`, `imag` and `yield` use, or the result of a
    `complex`, which only `yield` or a `scan` uses. `simplify` keeps that form. A complex
    `reduce prod` is an error.
  }];
}

def PackKernels : EntryPass<"pack-kernels", "Put each fusion into a launch or a call", [ArchOption]> {
  let description = "All state is written by the last launch, so a step that fails changes nothing.";
}

def BatchProducts : EntryPass<"batch-products",
    "Let independent library products of one form share a call", [ArchOption]>;

def ChainKernels : EntryPass<"chain-kernels",
    "Let neighbouring kernels run band by band, in a core's own cache", [ArchOption]>;

def PlanMemory : EntryPass<"plan-memory",
    "Lay the temporaries out in one arena, and make it safe to update state in place">;
