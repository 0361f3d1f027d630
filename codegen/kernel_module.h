// The module of a program's generated code. Each fusion becomes a function, and each kernel an
// exported function that finds the section which a task or block belongs to and calls that.
#pragma once

#include <map>

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include "codegen/control_flow.h"
#include "codegen/dispatch.h"
#include "codegen/placement.h"
#include "codegen/section.h"
#include "ir/kernels.h"

namespace argand::codegen {

class KernelModule {
 public:
  // Those that the module is written in.
  static void RegisterDialects(mlir::DialectRegistry& registry);

  KernelModule(mlir::MLIRContext* context, const passes::Machine& machine);

  // Emits the kernel as `symbol`, and fills in the operands and the work of its node.
  mlir::LogicalResult Add(const ir::Kernel& kernel, const std::string& symbol,
                          const Placement& placement, const FaultSites& fault_sites,
                          schema::NodeT& node);

  // A kernel that no fusion describes. `emit` gets the block's number and the parameters.
  schema::CudaKernelT AddCudaKernel(const std::string& symbol, size_t parameters, int64_t blocks,
                                    llvm::function_ref<void(Val, const Vals&)> emit);

  mlir::ModuleOp module() const { return *module_; }

 private:
  mlir::LogicalResult AddChain(const ir::Kernel& chain, const std::string& symbol,
                               const Placement& placement, const FaultSites& fault_sites,
                               schema::NodeT& node);
  mlir::LLVM::LLVMFuncOp CreateFunction(const std::string& name, llvm::ArrayRef<mlir::Type> inputs,
                                        mlir::LLVM::Linkage linkage);
  // `share` is the fusion's part of the bytes that its kernel moves.
  std::pair<mlir::LLVM::LLVMFuncOp, Launch> EmitSection(ir::FusionOp fusion, const Body& body,
                                                        bool checks, double share,
                                                        const FaultSites& fault_sites);
  // The first function with the same code, which many parameters' updates can share.
  mlir::LLVM::LLVMFuncOp Intern(mlir::LLVM::LLVMFuncOp function);
  void UnlessFaulted(std::optional<int64_t> flag, OperandLookup operand,
                     llvm::function_ref<void()> run);
  mlir::LLVM::LLVMFuncOp CreateCpuEntry(const std::string& symbol);
  void EmitCpuEntry(const std::string& symbol, const Dispatch& dispatch,
                    std::optional<int64_t> flag);
  mlir::LLVM::LLVMFuncOp CreateCudaEntry(const schema::CudaKernelT& kernel, size_t parameters);
  Val BlockNumber();
  void EmitCudaEntry(const schema::CudaKernelT& kernel, llvm::ArrayRef<schema::Operand> operands,
                     const Dispatch& dispatch, std::optional<int64_t> flag, int64_t shared_bytes);

  const passes::Machine& machine_;
  mlir::ImplicitLocOpBuilder builder_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::Type pointer_;
  std::multimap<size_t, mlir::LLVM::LLVMFuncOp> sections_by_hash_;
};

}  // namespace argand::codegen
