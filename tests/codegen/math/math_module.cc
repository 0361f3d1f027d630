#include "tests/codegen/math/math_module.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

#include "codegen/math/expand_math.h"
#include "codegen/math/functions.h"

namespace argand {
namespace {

void Require(bool condition, const char* what) {
  if (!condition) llvm::reportFatalInternalError(llvm::Twine("could not ") + what);
}

mlir::DialectRegistry Registry() {
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::LLVM::LLVMDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect>();
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  return registry;
}

void LowerToLlvmDialect(mlir::ModuleOp module) {
  mlir::PassManager passes(module.getContext());
  passes.addPass(mlir::createSCFToControlFlowPass());
  passes.addPass(mlir::createConvertVectorToLLVMPass());
  passes.addPass(mlir::createConvertMathToLLVMPass());
  passes.addPass(mlir::createArithToLLVMConversionPass());
  passes.addPass(mlir::createConvertControlFlowToLLVMPass());
  passes.addPass(mlir::createUBToLLVMConversionPass());
  Require(mlir::succeeded(passes.run(module)), "lower the module");
}

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> ParseAndExpand(const std::string& source) {
  static mlir::MLIRContext context(Registry(), mlir::MLIRContext::Threading::DISABLED);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &context);
  Require(static_cast<bool>(module), "parse the module");
  codegen::ExpandMath(*module);
  module->walk([](mlir::arith::MaxNumFOp op) {
    mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
    op.replaceAllUsesWith(codegen::Hypot({builder, op.getLhs()}, {builder, op.getRhs()}).value());
    op.erase();
  });
  Require(mlir::succeeded(mlir::verify(*module)), "verify the expanded module");
  return module;
}

std::string KernelSource(const std::string& name, const std::string& op, int arity,
                         const std::string& type) {
  return llvm::formatv(R"(
    llvm.func @{0}(%xs: !llvm.ptr, %ys: !llvm.ptr, %out: !llvm.ptr) {{
      %x = llvm.load %xs {{alignment = 4} : !llvm.ptr -> {3}
      %y = llvm.load %ys {{alignment = 4} : !llvm.ptr -> {3}
      %result = {1} {2} : {3}
      llvm.store %result, %out {{alignment = 4} : {3}, !llvm.ptr
      llvm.return
    })",
                       name, op, arity == 1 ? "%x" : "%x, %y", type);
}

std::string CompileToPtx(mlir::ModuleOp module) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  Require(target != nullptr, "find the NVPTX target");
  std::unique_ptr<llvm::TargetMachine> machine(
      target->createTargetMachine(triple, "sm_80", "", {}, std::nullopt));

  LowerToLlvmDialect(module);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = mlir::translateModuleToLLVMIR(module, context);
  Require(translated != nullptr, "translate the module");
  translated->setTargetTriple(triple);
  translated->setDataLayout(machine->createDataLayout());

  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  Require(
      !machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile),
      "emit PTX");
  passes.run(*translated);
  return std::string(ptx);
}

HostProgram::HostProgram(mlir::ModuleOp module) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  LowerToLlvmDialect(module);
  engine_ = llvm::cantFail(mlir::ExecutionEngine::create(module));
}

HostProgram::~HostProgram() = default;

HostProgram::Kernel HostProgram::Find(const std::string& name) const {
  return reinterpret_cast<Kernel>(llvm::cantFail(engine_->lookup(name)));
}

}  // namespace argand
