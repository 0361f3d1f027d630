// Ops that every rank of a data-parallel step runs together. In a process alone they give x.

class Argand_Collective<string mnemonic, string summary> : Argand_Primitive<mnemonic, summary> {
  let arguments = (ins Argand_Tensor:$x, OptionalAttr<I64Attr>:$bucket, OptionalAttr<I64Attr>:$slot);
  let assemblyFormat = Syntax<"$x">.format;
}

def AllReduceOp : Argand_Collective<"all_reduce", "The sum of every rank's x"> {
  let description = [{
    `bucket-collectives` gives it a `bucket`, whose ops share one call, and a `slot` in that.

    (C1) x is not bool.
  }];
}

def CollectiveBroadcastOp : Argand_Collective<"collective_broadcast", "Rank 0's x"> {
  let description = "It shares calls as `all_reduce` does, and has no gradient.";
}
