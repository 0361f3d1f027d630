// The reference interpreter: slow, plain, and the oracle for every back end.
#pragma once

#include "absl/status/statusor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include "support/array.h"

namespace argand::ir {

// Runs one step of a verified entry point, at any stage after `infer-dtypes` and `autodiff`.
// Returns the outputs and updates `state`, which may also hold other entry points' states. A step
// that fails changes nothing; a failed `check_index` gives the code OutOfRange.
absl::StatusOr<NamedArrays> Interpret(mlir::func::FuncOp entry, const NamedArrays& inputs,
                                      NamedArrays& state);

// The states that have an `argand.initial` value. As in the runtime, the caller gives the others.
NamedArrays InitialState(mlir::ModuleOp module);

}  // namespace argand::ir
