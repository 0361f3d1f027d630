// Every stage of the compiler, in order.
#include "codegen/pipeline.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/thread.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

#include "codegen/cpu/chain_kernels.h"
#include "codegen/cuda/cubins.h"
#include "codegen/cuda/library_calls.h"
#include "codegen/emit.h"
#include "codegen/machine_code.h"
#include "codegen/math/expand_math.h"
#include "ir/collectives.h"
#include "ir/diagnostics.h"
#include "ir/signature.h"
#include "passes/passes.h"
#include "support/file.h"
#include "support/status.h"

namespace argand::codegen {
namespace {

absl::StatusOr<passes::Machine> MachineFor(const CompileOptions& options) {
  const bool for_gpu = options.target == DeviceKind::kCuda;
  std::string architecture = options.architecture;
  if (architecture.empty()) architecture = for_gpu ? "sm_80" : passes::HostArchitecture();
  ARGAND_ASSIGN_OR_RETURN(passes::Machine machine, passes::DescribeMachine(architecture));
  if (machine.is_gpu == for_gpu) return machine;
  return InvalidArgument(architecture, " is no architecture of the target ",
                         NameOf(options.target));
}

class Pipeline {
 public:
  Pipeline(mlir::MLIRContext* context, const CompileOptions& options, passes::Machine machine)
      : context_(context), options_(options), machine_(std::move(machine)), errors_(context) {}

  absl::StatusOr<Artifact> Run(mlir::ModuleOp graph, const Observer& observer) {
    ARGAND_RETURN_IF_ERROR(Check(mlir::verify(graph)));
    ARGAND_RETURN_IF_ERROR(Check(ir::VerifyEntryPoints(graph)));
    ARGAND_RETURN_IF_ERROR(Dump("input", graph));
    const bool is_fused =
        graph.walk([](ir::FusionOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
    ARGAND_RETURN_IF_ERROR(is_fused ? AcceptFused(graph) : Fuse(graph));
    ARGAND_RETURN_IF_ERROR(Schedule(graph));

    schema::ProgramT program;
    KernelModule kernels(context_, machine_);
    ARGAND_RETURN_IF_ERROR(Check(EmitProgram(graph, machine_, kernels, program)));
    ARGAND_RETURN_IF_ERROR(LowerToLlvm(kernels.module()));
    std::string assembly;
    ARGAND_ASSIGN_OR_RETURN(const std::string code,
                            Assemble(kernels.module(), observer ? &assembly : nullptr));
    program.code.assign(code.begin(), code.end());
    if (machine_.is_gpu) ARGAND_RETURN_IF_ERROR(FinishForGpu(program));
    if (observer) observer(graph, program, machine_.is_gpu ? code : assembly);
    return Artifact::FromProgram(std::move(program));
  }

 private:
  absl::Status Fuse(mlir::ModuleOp graph) {
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createInferDTypes({NameOf(options_.precision)})));
    // These have no dumps of their own, so that the stages have the same numbers for each step.
    if (options_.data_parallel)
      ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createDataParallel()));
    if (machine_.is_gpu) ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createFormAttention()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createAutodiff()));
    ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createBucketCollectives()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createSimplify()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createLegalize({machine_.architecture})));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createSimplify()));
    return Stage(graph, passes::createFuse({.arch = machine_.architecture,
                                            .tf32 = options_.tf32,
                                            .relu_drops_nan = options_.relu_drops_nan}));
  }

  // A dump of a later stage, or fusions written by hand.
  absl::Status AcceptFused(mlir::ModuleOp graph) const {
    if (options_.precision != Precision::kAsWritten) {
      return InvalidArgument("the program is fused already, so its precision cannot change");
    }
    if (options_.data_parallel && !ir::HasCollectives(graph)) {
      return InvalidArgument("the program is fused already, so it cannot become data-parallel");
    }
    for (auto entry : graph.getOps<mlir::func::FuncOp>()) {
      ARGAND_RETURN_IF_ERROR(Check(ir::VerifyKernels(entry)));
    }
    return absl::OkStatus();
  }

  absl::Status Schedule(mlir::ModuleOp graph) {
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createLowerComplex()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createSimplify()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createPackKernels({machine_.architecture})));
    if (!machine_.is_gpu) ARGAND_RETURN_IF_ERROR(RunPass(graph, cpu::CreateChainKernels()));
    return Stage(graph, passes::createPlanMemory());
  }

  absl::Status LowerToLlvm(mlir::ModuleOp kernels) {
    ARGAND_RETURN_IF_ERROR(RunPass(kernels, mlir::createCSEPass()));
    ARGAND_RETURN_IF_ERROR(Dump("kernels", kernels));
    ExpandMath(kernels);
    mlir::PassManager lowering(context_);
    lowering.enableVerifier(false);
    lowering.addPass(mlir::createSCFToControlFlowPass());
    lowering.addPass(mlir::createConvertVectorToLLVMPass());
    lowering.addPass(mlir::createConvertMathToLLVMPass());
    lowering.addPass(mlir::createArithToLLVMConversionPass());
    lowering.addPass(mlir::createConvertControlFlowToLLVMPass());
    lowering.addPass(mlir::createUBToLLVMConversionPass());
    return Check(lowering.run(kernels));
  }

  absl::StatusOr<std::string> Assemble(mlir::ModuleOp kernels, std::string* cpu_assembly) {
    ARGAND_ASSIGN_OR_RETURN(const MachineCode code, MachineCode::Create(kernels, machine_));
    if (!options_.dump_dir.empty()) {
      ARGAND_RETURN_IF_ERROR(Dump("kernels.ll", code.LlvmIr()));
      ARGAND_RETURN_IF_ERROR(Dump(machine_.is_gpu ? "kernels.ptx" : "kernels.s", code.Assembly()));
    }
    if (cpu_assembly && !machine_.is_gpu) *cpu_assembly = code.Assembly();
    return machine_.is_gpu ? code.Assembly() : code.SharedObject();
  }

  absl::Status FinishForGpu(schema::ProgramT& program) const {
    cuda::AllowTf32(options_, program);
    if (!options_.cubins) return absl::OkStatus();
    // A cubin serves one major version, so code for any GPU also gets one for the H100's.
    std::vector<std::string> architectures = {machine_.architecture};
    if (options_.architecture.empty()) architectures.emplace_back("sm_90");
    return cuda::AddCubins(architectures, program);
  }

  absl::Status Stage(mlir::ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
    const std::string name = pass->getArgument().str();
    ARGAND_RETURN_IF_ERROR(RunPass(module, std::move(pass)));
    return Dump(name, module);
  }

  absl::Status RunPass(mlir::ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
    mlir::PassManager manager(context_, mlir::ModuleOp::getOperationName(),
                              mlir::PassManager::Nesting::Implicit);
    manager.addPass(std::move(pass));
    return Check(manager.run(module));
  }

  absl::Status Check(mlir::LogicalResult result) const {
    if (succeeded(result)) return absl::OkStatus();
    return errors_.status().ok() ? absl::InternalError("a pass failed") : errors_.status();
  }

  absl::Status Dump(const std::string& stage, mlir::ModuleOp module) {
    if (options_.dump_dir.empty()) return absl::OkStatus();
    std::string text;
    llvm::raw_string_ostream stream(text);
    module.print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    return Dump(stage + ".mlir", text);
  }

  absl::Status Dump(const std::string& name, const std::string& text) {
    if (const std::error_code error = llvm::sys::fs::create_directories(options_.dump_dir)) {
      return absl::ErrnoToStatus(error.value(), options_.dump_dir);
    }
    return WriteFileAtomically(
        absl::StrCat(options_.dump_dir, "/", absl::Dec(dumps_++, absl::kZeroPad2), "-", name),
        text);
  }

  mlir::MLIRContext* context_;
  const CompileOptions& options_;
  const passes::Machine machine_;
  const ir::ErrorCollector errors_;
  int dumps_ = 0;
};

}  // namespace

absl::StatusOr<Artifact> Compile(mlir::ModuleOp module, const CompileOptions& options,
                                 const Observer& observer) {
  ARGAND_ASSIGN_OR_RETURN(passes::Machine machine, MachineFor(options));
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
  absl::StatusOr<Artifact> artifact;
  // Expressions are walked recursively, and the caller's stack may be small.
  constexpr unsigned kStackBytes = 256 << 20;
  llvm::thread(std::optional(kStackBytes), [&] {
    artifact = Pipeline(module.getContext(), options, std::move(machine)).Run(*copy, observer);
  }).join();
  return artifact;
}

}  // namespace argand::codegen
