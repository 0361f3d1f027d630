// Elementwise ops. Their operands broadcast as NumPy's do and promote as PyTorch's do.

def NegOp : Argand_Unary<"neg", Signed, "-x", [Linear]>;
def AbsOp : Argand_Unary<"abs", Signed, "|x|, which is real", [], "RealOf(dtype)">;
def SignOp : Argand_Unary<"sign", AnyNumber, "x / |x|, and 0 at 0">;
def FloorOp : Argand_Unary<"floor", Ordered, "The greatest integer not above x", [Stepwise]>;
def RoundOp : Argand_Unary<"round", Ordered, "The nearest integer, ties to even", [Stepwise]>;
def SqrtOp : Argand_Unary<"sqrt", Inexact, "The principal square root", [Expensive]>;
include "ir/elementwise_ops.td"

def ConjOp : Argand_Unary<"conj", AnyNumber, "The complex conjugate", [Linear]>;
def RealOp : Argand_Unary<"real", AnyNumber, "The real part", [Linear], "RealOf(dtype)">;
def ImagOp : Argand_Unary<"imag", AnyNumber, "The imaginary part", [Linear], "RealOf(dtype)">;
def ComplexOp : Argand_Binary<"complex", Float, "lhs + i rhs", [Linear], "ComplexOf(dtype)">;

def AddOp : Argand_Binary<"add", AnyNumber, "lhs + rhs; `or` on bools", [Commutative, Linear]>;
def SubOp : Argand_Binary<"sub", Signed, "lhs - rhs", [Linear]>;
def MulOp : Argand_Binary<"mul", AnyNumber, "lhs * rhs; `and` on bools", [Commutative, Bilinear]>;
def DivOp : Argand_Binary<"div", Inexact, "lhs / rhs", [Expensive]>;
def PowOp : Argand_Binary<"pow", Signed, "lhs to the power rhs", [Expensive]>;
def MaxOp : Argand_Binary<"max", Ordered, "The greater, or NaN if either is", [Commutative]>;
def MinOp : Argand_Binary<"min", Ordered, "The lesser, or NaN if either is", [Commutative]>;
def HypotOp : Argand_Binary<"hypot", Float, "sqrt(lhs² + rhs²), with no early overflow",
                            [Commutative, Expensive]>;
def CopySignOp : Argand_Binary<"copysign", Float, "The magnitude of lhs with the sign of rhs">;

def QuotOp : Argand_Binary<"quot", Integral, "lhs / rhs rounded toward 0, and 0 if rhs is 0",
                           [Expensive]>;
def RemOp : Argand_Binary<"rem", Ordered, "C's fmod; for integers, lhs - quot(lhs, rhs) * rhs",
                          [Expensive]>;
def AndOp : Argand_Binary<"and", Integral, "Bitwise and", [Commutative]>;
def OrOp : Argand_Binary<"or", Integral, "Bitwise or", [Commutative]>;
def XorOp : Argand_Binary<"xor", Integral, "Bitwise exclusive or", [Commutative]>;

def CompareOp : Argand_Pointwise<"compare", AnyNumber, "A comparison; only `ne` holds for NaN", [],
                                 "DType::kBool"> {
  let description = "(C1) Complex numbers compare only by `eq` and `ne`.";
  let arguments = (ins Argand_Tensor:$lhs, Argand_Tensor:$rhs, Argand_Comparison:$comparison);
  let assemblyFormat = Syntax<"$comparison $lhs `,` $rhs", ["lhs", "rhs"]>.format;
  let hasVerifier = 1;
}

def SelectOp : Argand_Pointwise<"select", AnyNumber, "`lhs` where `condition` holds, else `rhs`",
                                [Linear], "dtype", ["getPromotedOperands"]> {
  let description = "(C1) The condition is bool.";
  let arguments = (ins Argand_Tensor:$condition, Argand_Tensor:$lhs, Argand_Tensor:$rhs);
  let assemblyFormat = Syntax<"$condition `,` $lhs `,` $rhs", ["condition", "lhs", "rhs"]>.format;
  let extraClassDefinition = inference # [{
    ::llvm::MutableArrayRef<::mlir::OpOperand> $cppClass::getPromotedOperands() {
      return (*this)->getOpOperands().drop_front();
    }
  }];
  let hasVerifier = 1;
}

def ConvertOp : Argand_Pointwise<"convert", AnyNumber, "x in the result's dtype", [Linear],
                                 "DTypeOf(getResult())"> {
  let description = [{
    A float becomes an integer by rounding toward 0; beyond i64's range it saturates, NaN gives 0,
    and narrower integers then wrap. Any number but 0 becomes `true`.

    (C1) A complex number converts only to a complex type or to bool.
  }];
  let arguments = (ins Argand_Tensor:$x);
  let hasVerifier = 1;
}

def StopGradientOp : Argand_Unary<"stop_gradient", AnyNumber, "x, held constant by `grad`">;

def CheckIndexOp : Argand_Pointwise<"check_index", Integral, "x, if it lies in [0, bound)"> {
  let description = [{
    An element outside the range gives 0 and fails the step, which then writes no state. The error
    begins with `what` and gives the element's value.

    (C1) x is an integer, and the bound is not negative.
  }];
  let arguments = (ins Argand_Tensor:$x, I64Attr:$bound, StrAttr:$what);
  let assemblyFormat = Syntax<"$what $x `below` $bound">.format;
  let hasVerifier = 1;
}

def PhiloxOp : Argand_Pointwise<"philox", Integral, "64 random bits for a key and a counter",
                                [Expensive], "DType::kI64"> {
  let description = [{
    The first two words of Philox4x32-10, low word first, whose four counter words are those of
    `position` and then those of `stream`. With the attribute `upper`, the other two.

    (C1) The operands promote to i64.
  }];
  let arguments = (ins Argand_Tensor:$key, Argand_Tensor:$stream, Argand_Tensor:$position,
                       UnitAttr:$upper);
  let assemblyFormat = Syntax<"$key `,` $stream `,` $position", ["key", "stream", "position"]>.format;
  let hasVerifier = 1;
}
