// Factorisations and solves, of each matrix of a batch.
//
// An `info` is an i32 for each matrix, and 0 unless the op has failed on it. Then the other results
// of that matrix mean nothing, except those of `lu`. With `by_columns`, which `legalize` sets for a
// library, each matrix that the op takes or gives is stored as its transpose.

class Argand_Solver<string mnemonic, string summary, list<string> overrides = []>
    : Argand_Primitive<mnemonic, summary, [Solver], overrides # ["inferTypes"]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDefinition = [{
    ::mlir::FailureOr<::mlir::RankedTensorType> $cppClass::inferType() { return FirstType(*this); }
  }];
}

def CholeskyOp : Argand_Solver<"cholesky", "The lower triangular L with L Lᴴ = x"> {
  let description = [{
    x is Hermitian, and only its lower triangle is read. What the factor holds above its diagonal is
    unspecified. `info` is the order of the first leading minor that is not positive definite. With
    `may_miss_nan`, which `legalize` sets for cuSOLVER, a minor with a NaN may pass for one that is.

    (C1) For every solver, the matrices are f32, f64, c64 or c128, and no operand is empty.
    (C2) For this and `eigh`, `eig`, `matrix_exp` and the solves, the first is square.
  }];
  let arguments = (ins Argand_Tensor:$x, UnitAttr:$may_miss_nan);
  let results = (outs Argand_Tensor:$factor, Argand_Tensor:$info);
}

def LuOp : Argand_Solver<"lu", "P L U = x, with partial pivoting"> {
  let description = [{
    The factors share one matrix, without the ones on L's diagonal. Row i was swapped with row
    `pivots[i] - 1`. `info` counts, from 1, to the first zero on U's diagonal.
  }];
  let arguments = (ins Argand_Tensor:$x, BoolAttr:$by_columns);
  let results = (outs Argand_Tensor:$factors, Argand_Tensor:$pivots, Argand_Tensor:$info);
}

def SolveOp : Argand_Solver<"solve", "The x with a x = b, or with `adjoint`, aᴴ x = b"> {
  let description = [{
    `simplify` makes it `lu` and `lu_solve`, so a solve and its gradient share their factors.

    (C1) For this and the other solves, b has a's batch and as many rows.
  }];
  let arguments = (ins Argand_Tensor:$a, Argand_Tensor:$b, BoolAttr:$adjoint);
}

def LuSolveOp : Argand_Solver<"lu_solve", "`solve`, given what `lu` makes of a",
                              ["getPromotedOperands"]> {
  let description = "It has no gradient.\n\n(C1) The pivots are i32, one for each row.";
  let arguments = (ins Argand_Tensor:$factors, Argand_Tensor:$b, Argand_Tensor:$pivots,
                       BoolAttr:$adjoint);
}

def TriangularSolveOp : Argand_Solver<"triangular_solve", "`solve` for a triangular a"> {
  let description = [{
    Only a's lower or `upper` triangle is read. With `unit` its diagonal counts as ones.
  }];
  let arguments = (ins Argand_Tensor:$a, Argand_Tensor:$b, BoolAttr:$adjoint, BoolAttr:$unit,
                       BoolAttr:$upper);
}

def HouseholderOp : Argand_Solver<"householder", "Q R = x, as LAPACK's `geqrf` gives it"> {
  let description = [{
    R is the upper triangle of `reflectors`. Q is the product of the 1 - `scales[i]` v vᴴ, where v
    is column i below the diagonal, with a 1 on that. It has no gradient.
  }];
  let arguments = (ins Argand_Tensor:$x, BoolAttr:$by_columns);
  let results = (outs Argand_Tensor:$reflectors, Argand_Tensor:$scales);
}

def EighOp : Argand_Solver<"eigh", "vectorsᴴ diag(values) vectors = x"> {
  let description = [{
    x is Hermitian, and only its lower triangle is read. The values are real, and rise. The phase of
    each vector is unspecified. Like `svd` and `eig`, it fails on a matrix that is not finite.
  }];
  let arguments = (ins Argand_Tensor:$x);
  let results = (outs Argand_Tensor:$values, Argand_Tensor:$vectors, Argand_Tensor:$info);
}

def SvdOp : Argand_Solver<"svd", "u diag(values) vh = x"> {
  let description = [{
    u is square. The values are real, and fall.

    (C1) x has no more rows than columns.
  }];
  let arguments = (ins Argand_Tensor:$x);
  let results = (outs Argand_Tensor:$u, Argand_Tensor:$values, Argand_Tensor:$vh,
                      Argand_Tensor:$info);
}

def EigOp : Argand_Solver<"eig", "x vectors = vectors diag(values)"> {
  let description = [{
    Both are complex, and their order is unspecified. Each column of `vectors` has the length 1.
  }];
  let arguments = (ins Argand_Tensor:$x, BoolAttr:$by_columns);
  let results = (outs Argand_Tensor:$values, Argand_Tensor:$vectors, Argand_Tensor:$info);
}

def MatrixExpOp : Argand_Solver<"matrix_exp",
    "The exponential of x, or its derivative in a direction"> {
  let description = "(C1) A direction has x's shape.";
  let arguments = (ins Argand_Tensor:$x, Optional<Argand_Tensor>:$direction);
}
