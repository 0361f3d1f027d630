// Ops that walk one axis: by indices that are data, or from each element to the next.

def GatherOp : Argand_Primitive<"gather", "x at the positions that `indices` gives along an axis",
                                [], ["getPromotedOperands"]> {
  let description = [{
    The other axes broadcast. An index outside the axis fails the step.

    (C1) The indices are integers, and have x's rank, which includes the axis.
    (C2) The other sizes are equal, or one of them is 1.
  }];
  let arguments = (ins Argand_Tensor:$x, Argand_Tensor:$indices, I64Attr:$axis);
  let assemblyFormat = Syntax<"$x `at` $indices `along` $axis", ["x", "indices"]>.format;
}

def ScatterOp : Argand_Primitive<"scatter", "The reduction of the elements sent to each position",
                                 [], ["getPromotedOperands"]> {
  let description = [{
    Each element of x goes to the position that its index gives along the axis, whose size is the
    result's. A position that gets none holds the reduction's identity. With `sum` this is the
    adjoint of `gather`. An index outside the axis fails the step.

    (C1) The indices are integers, and have x's rank, which includes the axis.
    (C2) The indices broadcast to x's shape.
    (C3) The reduction is a sum, or a maximum or minimum of real numbers.
  }];
  let arguments = (ins Argand_Tensor:$x, Argand_Tensor:$indices, Argand_Reduction:$reduction,
                       I64Attr:$axis);
  let assemblyFormat = Syntax<"$reduction $x `at` $indices `along` $axis", ["x", "indices"]>.format;
}

def ScanOp : Argand_Primitive<"scan", "h[0] = x[0] and h[t] = decay[t] h[t-1] + x[t] along an axis"> {
  let description = "(C1) The decay broadcasts to x's shape, which has the axis. Not both are bool.";
  let arguments = (ins Argand_Tensor:$decay, Argand_Tensor:$x, I64Attr:$axis);
  let assemblyFormat = Syntax<"$decay `,` $x `along` $axis", ["decay", "x"]>.format;
}
