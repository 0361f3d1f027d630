#include "ir/interpreter/interpreter.h"

#include <deque>

#include "llvm/ADT/StringSet.h"

#include "ir/diagnostics.h"
#include "ir/interpreter/elements.h"
#include "ir/interpreter/indexed_ops.h"
#include "ir/interpreter/pointwise.h"
#include "ir/interpreter/tensor_ops.h"
#include "ir/ops.h"
#include "ir/signature.h"
#include "support/faults.h"
#include "support/status.h"

namespace argand::ir {
namespace {

using interpreter::Operands;

absl::Status AtLine(mlir::Operation* op, const absl::Status& status) {
  const std::string line = SourceLine(op->getLoc());
  return line.empty() ? status : WithContext(status, line);
}

absl::StatusOr<Array> CheckIndices(const Array& indices, int64_t bound, const llvm::Twine& what) {
  for (int64_t index : interpreter::Widen<int64_t>(indices)) {
    if (index >= 0 && index < bound) continue;
    return absl::OutOfRangeError(DescribeFault(what.str(), index, bound));
  }
  return indices;
}

absl::StatusOr<Array> EvaluatePrimitive(Primitive op, llvm::SmallVector<const Array*> operands) {
  std::vector<Array> converted(operands.size());
  const DType dtype = op.getPromotedOperands().empty() ? DType() : op.getComputeDType();
  for (mlir::OpOperand& operand : op.getPromotedOperands()) {
    const unsigned index = operand.getOperandNumber();
    if (operands[index]->dtype() == dtype) continue;
    converted[index] = interpreter::ConvertElements(*operands[index], dtype);
    operands[index] = &converted[index];
  }
  if (auto check = dyn_cast<CheckIndexOp>(*op)) {
    return CheckIndices(*operands[0], check.getBound(), check.getWhat());
  }
  if (isa<GatherOp, ScatterOp>(*op)) {
    const Dims indexed = ShapeOf(isa<GatherOp>(*op) ? op->getOperand(0) : op->getResult(0));
    const int64_t size = indexed[op->getAttrOfType<mlir::IntegerAttr>("axis").getInt()];
    ARGAND_RETURN_IF_ERROR(
        CheckIndices(*operands[1], size, op->getName().stripDialect() + ": index").status());
  }

  std::optional<Array> result = op->hasTrait<Pointwise>()
                                    ? interpreter::EvaluatePointwise(op, operands)
                                    : interpreter::EvaluateTensorOp(op, operands);
  if (!result) result = interpreter::EvaluateIndexedOp(op, operands);
  if (result) return *std::move(result);
  return absl::UnimplementedError(
      absl::StrCat(op->getName().stripDialect().str(), ": the interpreter has no rule for it"));
}

// The values of one block, while it runs.
class Frame {
 public:
  // Returns the operands of the block's terminator.
  absl::StatusOr<std::vector<Array>> Run(mlir::Block& block, Operands arguments) {
    for (auto [argument, value] : llvm::zip_equal(block.getArguments(), arguments)) {
      values_[argument] = value;
    }
    for (mlir::Operation& op : block.without_terminator()) ARGAND_RETURN_IF_ERROR(Execute(&op));
    std::vector<Array> results;
    for (const Array* result : OperandsOf(block.getTerminator())) results.push_back(*result);
    return results;
  }

 private:
  llvm::SmallVector<const Array*> OperandsOf(mlir::Operation* op) const {
    llvm::SmallVector<const Array*> operands;
    for (mlir::Value operand : op->getOperands()) operands.push_back(values_.at(operand));
    return operands;
  }

  void Define(mlir::Value value, Array array) {
    values_[value] = &computed_.emplace_back(std::move(array));
  }

  absl::Status Execute(mlir::Operation* op) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      ARGAND_ASSIGN_OR_RETURN(std::vector<Array> results,
                              Frame().Run(*fusion.getBody(), OperandsOf(op)));
      for (auto [value, array] : llvm::zip_equal(op->getResults(), results)) {
        Define(value, std::move(array));
      }
      return absl::OkStatus();
    }
    if (!isa<Primitive>(op) || isa<LiteralOp>(op)) {
      return AtLine(op, InvalidArgument(op->getName().stripDialect().str(),
                                        ": cannot be interpreted; run infer-dtypes and autodiff"));
    }
    absl::StatusOr<Array> result = EvaluatePrimitive(cast<Primitive>(op), OperandsOf(op));
    if (!result.ok()) return AtLine(op, result.status());
    Define(op->getResult(0), *std::move(result));
    return absl::OkStatus();
  }

  llvm::DenseMap<mlir::Value, const Array*> values_;
  std::deque<Array> computed_;
};

absl::StatusOr<const Array*> FindArgument(Port port, mlir::Type type, const NamedArrays& arrays) {
  const std::string what =
      absl::StrCat(port.is_state ? "state '" : "input '", port.name.str(), "'");
  const auto found = arrays.find(port.name.str());
  if (found == arrays.end()) return InvalidArgument(what, " is missing");
  if (found->second.type_name() != NameOf(type)) {
    return InvalidArgument(what, " must be ", NameOf(type), ", but is ", found->second.type_name());
  }
  return &found->second;
}

absl::StatusOr<std::vector<const Array*>> BindArguments(mlir::func::FuncOp entry,
                                                        const NamedArrays& inputs,
                                                        const NamedArrays& state) {
  std::vector<const Array*> arguments;
  llvm::StringSet<> input_names;
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes())) {
    const Port port = ArgumentPort(entry, index);
    ARGAND_ASSIGN_OR_RETURN(arguments.emplace_back(),
                            FindArgument(port, type, port.is_state ? state : inputs));
    if (!port.is_state) input_names.insert(port.name);
  }
  for (const auto& [name, unused] : inputs) {
    if (input_names.contains(name)) continue;
    return InvalidArgument("entry point '", entry.getName().str(), "' has no input '", name, "'");
  }
  return arguments;
}

}  // namespace

absl::StatusOr<NamedArrays> Interpret(mlir::func::FuncOp entry, const NamedArrays& inputs,
                                      NamedArrays& state) {
  ARGAND_ASSIGN_OR_RETURN(const auto arguments, BindArguments(entry, inputs, state));
  ARGAND_ASSIGN_OR_RETURN(std::vector<Array> results, Frame().Run(entry.front(), arguments));
  NamedArrays outputs;
  for (auto [index, result] : llvm::enumerate(results)) {
    const Port port = ResultPort(entry, index);
    (port.is_state ? state : outputs)[port.name.str()] = std::move(result);
  }
  return outputs;
}

NamedArrays InitialState(mlir::ModuleOp module) {
  NamedArrays state;
  for (auto initial : module.getOps<InitialOp>()) {
    state.emplace(initial.getState().str(), ToArray(initial.getValue()));
  }
  return state;
}

}  // namespace argand::ir
