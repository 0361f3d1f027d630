// A thread owns a range of the result's positions in one column. It needs no atomics, so the sums
// have a fixed order.
#include "llvm/Support/MathExtras.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include "codegen/control_flow.h"
#include "codegen/cuda/schedules.h"
#include "codegen/cuda/team.h"
#include "codegen/lanes.h"
#include "codegen/serial.h"

namespace argand::codegen::cuda {

Launch EmitScatter(const Section& section) {
  using llvm::divideCeilSigned;
  constexpr int64_t kMostPrivateBytes = 512;
  mlir::ImplicitLocOpBuilder& builder = section.builder();
  const Scatterer scatterer(section);
  const int64_t size = section.ExtentOf(Scatterer::kPosition);
  const int64_t columns = section.ExtentOf(Scatterer::kOuter) * section.ExtentOf(Scatterer::kInner);
  const int64_t rows =
      std::clamp<int64_t>(size * columns / (section.machine.parallelism * kBlockThreads), 1,
                          std::min(size, kMostPrivateBytes / scatterer.BytesPerRow()));
  const int64_t threads = columns * divideCeilSigned(size, rows);

  const Val memory = section.task.Emit<mlir::LLVM::AllocaOp>(
      mlir::LLVM::LLVMPointerType::get(builder.getContext()), builder.getI8Type(),
      section.Index(rows * scatterer.BytesPerRow()).value(), sizeof(int64_t));
  const Val thread =
      section.task * kBlockThreads + Resize(ThreadNumber(builder), section.task.type());
  If(thread < threads, [&] {
    Scope function(section);
    Scope column(function, BindInOrder(section, {Scatterer::kOuter, Scatterer::kInner},
                                       RemainderUnsigned(thread, columns)));
    scatterer.Emit(column, DivideUnsigned(thread, columns) * rows, rows, memory);
  });
  return {.tasks = divideCeilSigned(threads, kBlockThreads)};
}

}  // namespace argand::codegen::cuda
