// Every stage of the compiler, in order.
#include "codegen/pipeline.h"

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
#include "codegen/dumps.h"
#include "codegen/emit.h"
#include "codegen/job.h"
#include "codegen/machine_code.h"
#include "codegen/math/expand_math.h"
#include "codegen/reproducer.h"
#include "ir/collectives.h"
#include "ir/diagnostics.h"
#include "ir/signature.h"
#include "passes/passes.h"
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

// No stage reads an initial value, and large ones would cost every compile their printing.
std::string PrintForReproducer(mlir::ModuleOp module) {
  constexpr int64_t kMostElements = 1 << 20;
  mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
  int64_t elements = 0;
  for (ir::InitialOp initial : llvm::make_early_inc_range(copy->getOps<ir::InitialOp>())) {
    const mlir::DenseElementsAttr value = initial.getValue();
    if (value.isSplat()) continue;
    elements += value.size();
    if (elements > kMostElements) initial.erase();
  }
  return Print(*copy);
}

class Pipeline {
 public:
  Pipeline(mlir::MLIRContext* context, const CompileOptions& options, passes::Machine machine)
      : context_(context),
        options_(options),
        machine_(std::move(machine)),
        errors_(context),
        dumps_(options) {}

  absl::StatusOr<Artifact> Run(mlir::ModuleOp module, const Observer& observer) {
    ARGAND_RETURN_IF_ERROR(Check(mlir::verify(module)));
    reproducer_.emplace(PrintForReproducer(module), FlagsFor(options_), dumps_.folder());
    if (!HoldsKernels(module)) return FromGraph(module, observer);
    if (observer) return InvalidArgument("a dump of kernels has no graph to report on");
    return FromKernels(module);
  }

 private:
  absl::StatusOr<Artifact> FromGraph(mlir::ModuleOp graph, const Observer& observer) {
    ARGAND_RETURN_IF_ERROR(Check(ir::VerifyEntryPoints(graph)));
    ARGAND_RETURN_IF_ERROR(dumps_.WriteGraph("input", graph));
    const bool is_fused =
        graph.walk([](ir::FusionOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
    ARGAND_RETURN_IF_ERROR(is_fused ? AcceptFused(graph) : Fuse(graph));
    ARGAND_RETURN_IF_ERROR(Schedule(graph));

    ARGAND_RETURN_IF_ERROR(Enter("emit"));
    schema::ProgramT program;
    KernelModule kernels(context_, machine_);
    ARGAND_RETURN_IF_ERROR(Check(EmitProgram(graph, machine_, kernels, program)));
    if (machine_.is_gpu) cuda::AllowTf32(options_, program);
    ARGAND_RETURN_IF_ERROR(RunPass(kernels.module(), mlir::createCSEPass()));
    std::string assembly;
    ARGAND_RETURN_IF_ERROR(AddCode(kernels.module(), program, observer ? &assembly : nullptr));
    if (observer) observer(graph, program, assembly);
    return Artifact::FromProgram(std::move(program));
  }

  absl::StatusOr<Artifact> FromKernels(mlir::ModuleOp kernels) {
    ARGAND_RETURN_IF_ERROR(KeepPrecision());
    ARGAND_ASSIGN_OR_RETURN(schema::ProgramT program, TakeProgram(kernels));
    if (program.architecture != machine_.architecture) {
      return InvalidArgument("the kernels are for ", program.architecture, ", not for ",
                             machine_.architecture);
    }
    ARGAND_RETURN_IF_ERROR(AddCode(kernels, program, /*assembly=*/nullptr));
    return Artifact::FromProgram(std::move(program));
  }

  absl::Status Fuse(mlir::ModuleOp graph) {
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createInferDTypes({NameOf(options_.precision)})));
    // These have no dumps of their own, so that the stages have the same numbers for each step.
    if (options_.data_parallel)
      ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createDataParallel()));
    if (machine_.is_gpu) ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createFormAttention()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createAutodiff()));
    ARGAND_RETURN_IF_ERROR(RunPass(graph, passes::createBucketCollectives()));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createSimplify()));
    ARGAND_RETURN_IF_ERROR(
        Stage(graph, passes::createLegalize({.arch = machine_.architecture,
                                             .tf32 = options_.tf32,
                                             .tf32_convolutions = options_.tf32_convolutions})));
    ARGAND_RETURN_IF_ERROR(Stage(graph, passes::createSimplify()));
    return Stage(graph, passes::createFuse({.arch = machine_.architecture,
                                            .tf32 = options_.tf32,
                                            .relu_drops_nan = options_.relu_drops_nan}));
  }

  absl::Status KeepPrecision() const {
    if (options_.precision == Precision::kAsWritten) return absl::OkStatus();
    return InvalidArgument("the program is fused already, so its precision cannot change");
  }

  // A dump of a later stage, or fusions written by hand.
  absl::Status AcceptFused(mlir::ModuleOp graph) const {
    ARGAND_RETURN_IF_ERROR(KeepPrecision());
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
    ARGAND_RETURN_IF_ERROR(Enter("lower-to-llvm"));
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

  // Sets `assembly`, unless it is null, to the PTX or to a listing of the CPU's code.
  absl::Status AddCode(mlir::ModuleOp kernels, schema::ProgramT& program, std::string* assembly) {
    ARGAND_RETURN_IF_ERROR(dumps_.WriteKernels(kernels, program));
    ARGAND_RETURN_IF_ERROR(LowerToLlvm(kernels));
    ARGAND_RETURN_IF_ERROR(Enter("llvm"));
    ARGAND_ASSIGN_OR_RETURN(const MachineCode code, MachineCode::Create(kernels, machine_));
    if (dumps_.enabled()) ARGAND_RETURN_IF_ERROR(dumps_.WriteCode("ll", code.LlvmIr(), program));
    std::string text;
    if (machine_.is_gpu || dumps_.enabled() || assembly) {
      ARGAND_ASSIGN_OR_RETURN(text, code.Assembly());
    }
    if (dumps_.enabled()) {
      ARGAND_RETURN_IF_ERROR(dumps_.WriteCode(machine_.is_gpu ? "ptx" : "s", text, program));
    }
    if (assembly) *assembly = text;
    ARGAND_ASSIGN_OR_RETURN(const std::string bytes, machine_.is_gpu ? text : code.SharedObject());
    program.code.assign(bytes.begin(), bytes.end());
    return machine_.is_gpu && options_.cubins ? AddCubins(program) : absl::OkStatus();
  }

  absl::Status AddCubins(schema::ProgramT& program) {
    ARGAND_RETURN_IF_ERROR(Enter("ptxas"));
    // A cubin serves one major version, so code for any GPU also gets one for the H100's.
    std::vector<std::string> architectures = {machine_.architecture};
    if (options_.architecture.empty()) architectures.emplace_back("sm_90");
    return cuda::AddCubins(architectures, program);
  }

  absl::Status Stage(mlir::ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
    const std::string name = pass->getArgument().str();
    ARGAND_RETURN_IF_ERROR(RunPass(module, std::move(pass)));
    return dumps_.WriteGraph(name, module);
  }

  absl::Status RunPass(mlir::ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
    ARGAND_RETURN_IF_ERROR(Enter(pass->getArgument()));
    mlir::PassManager manager(context_, mlir::ModuleOp::getOperationName(),
                              mlir::PassManager::Nesting::Implicit);
    manager.addPass(std::move(pass));
    return Check(manager.run(module));
  }

  absl::Status Enter(std::string_view stage) {
    reproducer_->Enter(stage);
    Job::Enter(stage);
    return Job::GoOn();
  }

  absl::Status Check(mlir::LogicalResult result) const {
    ARGAND_RETURN_IF_ERROR(Job::GoOn());
    if (succeeded(result)) return absl::OkStatus();
    return errors_.status().ok() ? absl::InternalError("a pass failed") : errors_.status();
  }

  mlir::MLIRContext* context_;
  const CompileOptions& options_;
  const passes::Machine machine_;
  const ir::ErrorCollector errors_;
  Dumps dumps_;
  std::optional<Reproducer> reproducer_;
};

}  // namespace

void RegisterDialects(mlir::DialectRegistry& registry) {
  ir::RegisterDialects(registry);
  KernelModule::RegisterDialects(registry);
}

absl::StatusOr<Artifact> Compile(mlir::ModuleOp module, const CompileOptions& options,
                                 const Observer& observer) {
  ARGAND_ASSIGN_OR_RETURN(passes::Machine machine, MachineFor(options));
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
  absl::StatusOr<Artifact> artifact;
  ARGAND_RETURN_IF_ERROR(Job::Run([&] {
    artifact = Pipeline(module.getContext(), options, std::move(machine)).Run(*copy, observer);
    return artifact.status();
  }));
  return artifact;
}

}  // namespace argand::codegen
