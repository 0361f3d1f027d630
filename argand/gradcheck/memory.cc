#include "argand/gradcheck/memory.h"

#include "ir/types.h"
#include "runtime/cpu/host.h"
#include "runtime/memory_needs.h"
#include "support/status.h"

namespace argand::gradcheck {
namespace {

// A double has room for any sum of sizes.
double BytesOf(mlir::TypeRange types) {
  double bytes = 0;
  for (const mlir::Type type : types) {
    bytes +=
        static_cast<double>(ElementCount(ir::ShapeOf(type).vec())) * ByteSize(ir::DTypeOf(type));
  }
  return bytes;
}

// The interpreter keeps every value until the call ends.
std::vector<mlir::Type> ValuesOf(const Function& function) {
  std::vector<mlir::Type> types = function.runnable().getArgumentTypes().vec();
  function.runnable().walk(
      [&](mlir::Operation* op) { llvm::append_range(types, op->getResultTypes()); });
  return types;
}

double BytesOfCall(const Function& function) {
  return BytesOf(ValuesOf(function)) + BytesOf(function.runnable().getResultTypes());
}

}  // namespace

absl::Status CheckFitsInMemory(const Function& function, const Function& derivative) {
  // The point and a moved copy; the results there and on four sides of it; and for each result a
  // seed and all the gradients.
  const double held = 2 * BytesOf(function.runnable().getArgumentTypes()) +
                      6 * BytesOf(function.runnable().getResultTypes()) +
                      BytesOf(derivative.runnable().getResultTypes());
  const double needed = held + std::max(BytesOfCall(function), BytesOfCall(derivative));
  const double memory = cpu::UsableMemoryBytes();
  if (needed <= memory) return absl::OkStatus();

  std::vector<mlir::Type> types = ValuesOf(function);
  llvm::append_range(types, ValuesOf(derivative));
  const mlir::Type largest = std::ranges::max(types, {}, [](mlir::Type t) { return BytesOf(t); });
  return absl::ResourceExhaustedError(absl::StrCat(
      "the check does not fit in the ", FormatBytes(memory), " of this machine: it needs ",
      FormatBytes(needed), ", and its largest tensor is ", ir::NameOf(largest), ", of ",
      FormatBytes(BytesOf(largest)), "; check the same program with smaller shapes"));
}

}  // namespace argand::gradcheck
