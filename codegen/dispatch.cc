#include "codegen/dispatch.h"

#include "codegen/lanes.h"

namespace argand::codegen {

void Dispatch::Add(mlir::LLVM::LLVMFuncOp function, llvm::SmallVector<int64_t> operands,
                   int64_t tasks) {
  uses_[function].push_back({std::move(operands), tasks});
  tasks_ += tasks;
}

void Dispatch::Emit(Val task, OperandLookup operand, std::optional<Val> scratch) const {
  Call(uses_.getArrayRef(), task, operand, scratch);
}

int64_t Dispatch::TasksOf(llvm::ArrayRef<Use> uses) {
  return llvm::sum_of(llvm::map_range(uses, [](const Use& use) { return use.tasks; }));
}

// In both searches `task` counts from the first of those that are left.
void Dispatch::Call(llvm::ArrayRef<Entry> entries, Val task, OperandLookup operand,
                    std::optional<Val> scratch) {
  if (const size_t half = entries.size() / 2; half > 0) {
    int64_t middle = 0;
    for (const Entry& entry : entries.take_front(half)) middle += TasksOf(entry.second);
    return If(
        task < middle, [&] { Call(entries.take_front(half), task, operand, scratch); },
        [&] { Call(entries.drop_front(half), task - middle, operand, scratch); });
  }
  auto function = cast<mlir::LLVM::LLVMFuncOp>(entries[0].first);
  Vals arguments = Arguments(entries[0].second, task, operand);
  arguments[0] = Resize(arguments[0], function.getArgumentTypes()[0]);
  if (scratch) arguments.push_back(*scratch);
  mlir::LLVM::CallOp::create(task.builder(), function,
                             llvm::map_to_vector(arguments, [](Val x) { return x.value(); }));
}

Vals Dispatch::Arguments(llvm::ArrayRef<Use> uses, Val task, OperandLookup operand) {
  if (const size_t half = uses.size() / 2; half > 0) {
    const int64_t middle = TasksOf(uses.take_front(half));
    return Choose(
        task < middle, [&] { return Arguments(uses.take_front(half), task, operand); },
        [&] { return Arguments(uses.drop_front(half), task - middle, operand); });
  }
  Vals arguments = {task};
  llvm::append_range(arguments, llvm::map_range(uses[0].operands, operand));
  return arguments;
}

}  // namespace argand::codegen
