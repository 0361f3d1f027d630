#include "codegen/kernel_module.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include "codegen/control_flow.h"
#include "codegen/cpu/schedules.h"
#include "codegen/cuda/schedules.h"
#include "codegen/job.h"
#include "codegen/lanes.h"
#include "codegen/memory.h"
#include "codegen/scalarize.h"
#include "ir/indexing/position.h"

namespace argand::codegen {
namespace {

namespace llvm_ir = mlir::LLVM;
using llvm_ir::LLVMDialect;
using llvm_ir::LLVMFuncOp;

// By what the body holds, since simplifying may have left a matmul fusion no product, say.
Launch EmitSchedule(const Section& section) {
  if (section.body.Has(Node::Kind::kAttention)) return cuda::EmitAttention(section);
  const bool scatters = section.body.Has(Node::Kind::kScatter);
  if (section.machine.is_gpu) {
    if (section.body.Has(Node::Kind::kProduct)) return cuda::EmitMatmul(section);
    if (section.body.Has(Node::Kind::kScan)) return cuda::EmitScan(section);
    if (section.body.Has(Node::Kind::kMerge)) return cuda::EmitMerge(section);
    return scatters ? cuda::EmitScatter(section) : cuda::EmitThreads(section);
  }
  if (section.body.Has(Node::Kind::kFft)) return cpu::EmitFft(section);
  if (section.body.Has(Node::Kind::kProduct)) return cpu::EmitMatmul(section);
  return scatters ? cpu::EmitScatter(section) : cpu::EmitLoops(section);
}

llvm_ir::LLVMPointerType SharedPointer(mlir::MLIRContext* context) {
  return llvm_ir::LLVMPointerType::get(context,
                                       static_cast<unsigned>(mlir::NVVM::NVVMMemorySpace::Shared));
}

// A block runs one section, so a kernel's sections all use the same bytes.
Val SharedMemory(mlir::ImplicitLocOpBuilder& builder, LLVMFuncOp kernel, int64_t bytes) {
  constexpr int64_t kAlignment = 16;
  const llvm_ir::LLVMPointerType pointer = SharedPointer(builder.getContext());
  if (bytes == 0) return {builder, llvm_ir::PoisonOp::create(builder, pointer)};
  mlir::ImplicitLocOpBuilder outside(builder.getLoc(), kernel);
  auto memory = llvm_ir::GlobalOp::create(
      outside, llvm_ir::LLVMArrayType::get(builder.getI8Type(), bytes), /*isConstant=*/false,
      llvm_ir::Linkage::Internal, (kernel.getName() + "_shared").str(), mlir::Attribute(),
      kAlignment, pointer.getAddressSpace());
  return {builder, llvm_ir::AddressOfOp::create(builder, memory)};
}

schema::Operand OperandFor(const Buffer& buffer, const Placement& placement) {
  const schema::Operand whole = placement.OperandFor(buffer.storage, buffer.written);
  if (!buffer.window) return whole;
  const int64_t size = ByteSize(ir::DTypeOf(buffer.storage));
  return {whole.offset() + buffer.window->first * size, buffer.window->count * size, whole.buffer(),
          whole.space(), whole.written()};
}

// A node's operands, each listed once however many sections use it.
class OperandList {
 public:
  explicit OperandList(std::vector<schema::Operand>& operands) : operands_(operands) {}

  int64_t Add(const schema::Operand& operand) {
    const auto [known, is_new] = positions_.try_emplace(
        {operand.space(), operand.buffer(), operand.offset(), operand.bytes()}, operands_.size());
    if (is_new) operands_.push_back(operand);
    if (operand.written()) operands_[known->second] = operand;
    return known->second;
  }

 private:
  std::vector<schema::Operand>& operands_;
  std::map<std::tuple<schema::Space, uint32_t, int64_t, int64_t>, int64_t> positions_;
};

}  // namespace

void KernelModule::RegisterDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::arith::ArithDialect, LLVMDialect, mlir::math::MathDialect,
                  mlir::NVVM::NVVMDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
}

KernelModule::KernelModule(mlir::MLIRContext* context, const passes::Machine& machine)
    : machine_(machine), builder_(mlir::UnknownLoc::get(context), context) {
  mlir::DialectRegistry registry;
  RegisterDialects(registry);
  context->appendDialectRegistry(registry);
  context->loadAllAvailableDialects();
  module_ = mlir::ModuleOp::create(builder_.getLoc());
  const auto global = static_cast<unsigned>(mlir::NVVM::NVVMMemorySpace::Global);
  pointer_ = llvm_ir::LLVMPointerType::get(context, machine.is_gpu ? global : 0);
}

mlir::LogicalResult KernelModule::Add(const ir::Kernel& kernel, const std::string& symbol,
                                      const Placement& placement, const FaultSites& fault_sites,
                                      schema::NodeT& node) {
  if (ir::ChainOf(kernel.front())) return AddChain(kernel, symbol, placement, fault_sites, node);
  OperandList operands(node.operands);
  Dispatch dispatch;
  int64_t scratch_bytes = 0;
  const double kernel_bytes = llvm::sum_of(llvm::map_range(kernel, ir::BytesMovedBy));
  for (ir::FusionOp fusion : kernel) {
    mlir::FailureOr<Body> body =
        Scalarize(fusion, ir::LoopsOf(fusion), /*for_wide_vectors=*/!machine_.is_gpu);
    if (failed(body) || Job::ShouldStop()) return mlir::failure();
    if (fusion.getSchedule() < ir::Schedule::kScan) {
      body->NarrowBuffers(machine_.is_gpu ? kCudaAlignment : 1);
    }
    const bool checks = body->ChecksIndices();
    if (checks && ir::WritesState(fusion)) {
      return ir::Reject(fusion) << "writes state, so it is too late for it to check an index";
    }
    if (!machine_.is_gpu && body->Has(Node::Kind::kMerge)) {
      return ir::Reject(fusion) << "holds a merge, for which only GPUs have a kernel";
    }
    const double share = ir::BytesMovedBy(fusion) / kernel_bytes;
    const auto [function, launch] = EmitSection(fusion, *body, checks, share, fault_sites);
    // Of 48 KiB, the rest is for the teams' mailboxes.
    if (machine_.is_gpu && launch.scratch_bytes > 46 << 10) {
      return ir::Reject(fusion) << "needs more shared memory than a block has";
    }
    llvm::SmallVector<int64_t> positions;
    for (const Buffer& buffer : body->buffers) {
      positions.push_back(operands.Add(OperandFor(buffer, placement)));
    }
    if (checks) positions.push_back(operands.Add(Placement::FaultFlag(/*written=*/true)));
    dispatch.Add(function, std::move(positions), launch.tasks);
    scratch_bytes = std::max(scratch_bytes, launch.scratch_bytes);
  }
  if (dispatch.tasks() > INT32_MAX)
    return ir::Reject(kernel.front()) << "is too large for one launch";
  std::optional<int64_t> flag;
  // On a GPU the fault may be that of another step, queued earlier.
  if ((machine_.is_gpu || !fault_sites.empty()) && llvm::any_of(kernel, ir::WritesState)) {
    flag = operands.Add(Placement::FaultFlag(/*written=*/false));
  }

  if (machine_.is_gpu) {
    constexpr size_t kMostParameters = 4096 / sizeof(void*);
    schema::CudaKernelT work;
    work.symbol = symbol;
    work.blocks = dispatch.tasks();
    work.threads = cuda::kBlockThreads;
    work.operand_table = node.operands.size() > kMostParameters || dispatch.NeedsOperandTable();
    EmitCudaEntry(work, node.operands, dispatch, flag, scratch_bytes);
    node.work.Set(std::move(work));
  } else {
    schema::CpuKernelT work;
    work.symbol = symbol;
    work.tasks = dispatch.tasks();
    work.scratch_bytes = scratch_bytes;
    EmitCpuEntry(symbol, dispatch, flag);
    node.work.Set(std::move(work));
  }
  return mlir::success();
}

// Leaves the builder in the function, before its return.
LLVMFuncOp KernelModule::CreateFunction(const std::string& name, llvm::ArrayRef<mlir::Type> inputs,
                                        llvm_ir::Linkage linkage) {
  builder_.setInsertionPointToEnd(module_->getBody());
  const auto type =
      llvm_ir::LLVMFunctionType::get(llvm_ir::LLVMVoidType::get(builder_.getContext()), inputs);
  auto function = LLVMFuncOp::create(builder_, name, type, linkage);
  function.setNoUnwind(true);
  builder_.setInsertionPointToStart(function.addEntryBlock(builder_));
  builder_.setInsertionPoint(llvm_ir::ReturnOp::create(builder_, mlir::ValueRange()));
  return function;
}

std::pair<LLVMFuncOp, Launch> KernelModule::EmitSection(ir::FusionOp fusion, const Body& body,
                                                        bool checks, double share,
                                                        const FaultSites& fault_sites) {
  const mlir::Type lane_index = builder_.getIntegerType(body.FitsIn32Bits() ? 32 : 64);
  llvm::SmallVector<mlir::Type> inputs = {machine_.is_gpu ? lane_index : builder_.getI64Type()};
  inputs.append(body.buffers.size() + int{checks}, pointer_);
  inputs.push_back(machine_.is_gpu ? SharedPointer(builder_.getContext()) : pointer_);
  builder_.setLoc(fusion.getLoc());
  LLVMFuncOp function = CreateFunction("section" + std::to_string(sections_by_hash_.size()), inputs,
                                       llvm_ir::Linkage::Internal);
  const auto argument = [&](size_t number) { return Val(builder_, function.getArgument(number)); };
  Section section{body, machine_, fault_sites, argument(0)};
  section.lane_index_type = lane_index;
  section.has_memo = share == 1;
  section.parallelism = std::ceil(machine_.parallelism * share);
  if (body.band) {
    section.band = section.task >> Section::kTaskBits;
    section.task = section.task & ((int64_t{1} << Section::kTaskBits) - 1);
  }
  for (size_t number = 1; number <= body.buffers.size(); ++number) {
    function.setArgAttr(number, LLVMDialect::getNoAliasAttrName(), builder_.getUnitAttr());
    section.buffers.push_back(argument(number));
  }
  if (checks) section.fault = argument(body.buffers.size() + 1);
  section.scratch = argument(inputs.size() - 1);
  // On a GPU other threads write there too, and LLVM would move loads across the barriers.
  if (!machine_.is_gpu) {
    function.setArgAttr(inputs.size() - 1, LLVMDialect::getNoAliasAttrName(),
                        builder_.getUnitAttr());
  }
  const Launch launch = EmitSchedule(section);
  function.setAlwaysInline(machine_.is_gpu);
  function.setNoInline(!machine_.is_gpu);
  return {Intern(function), launch};
}

LLVMFuncOp KernelModule::Intern(LLVMFuncOp function) {
  using Equivalence = mlir::OperationEquivalence;
  llvm::hash_code hash = hash_value(function.getFunctionType());
  function.getBody().walk([&](mlir::Operation* op) {
    hash = llvm::hash_combine(
        hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                       Equivalence::ignoreHashValue, Equivalence::IgnoreLocations));
  });
  for (auto [same_hash, known] : llvm::make_range(sections_by_hash_.equal_range(hash))) {
    if (Equivalence::isRegionEquivalentTo(&known.getBody(), &function.getBody(),
                                          Equivalence::IgnoreLocations)) {
      function.erase();
      return known;
    }
  }
  return sections_by_hash_.emplace(hash, function)->second;
}

void KernelModule::UnlessFaulted(std::optional<int64_t> flag, OperandLookup operand,
                                 llvm::function_ref<void()> run) {
  if (!flag) return run();
  If(Load(operand(*flag), builder_.getI64Type(), sizeof(int64_t)) == 0, run);
}

LLVMFuncOp KernelModule::CreateCpuEntry(const std::string& symbol) {
  const mlir::Type i64 = builder_.getI64Type();
  return CreateFunction(symbol, {pointer_, i64, i64, pointer_}, llvm_ir::Linkage::External);
}

void KernelModule::EmitCpuEntry(const std::string& symbol, const Dispatch& dispatch,
                                std::optional<int64_t> flag) {
  LLVMFuncOp entry = CreateCpuEntry(symbol);
  const auto argument = [&](size_t number) { return Val(builder_, entry.getArgument(number)); };
  const auto operand = [&](Operand position) { return OperandIn(argument(0), position); };
  UnlessFaulted(flag, operand, [&] {
    For(argument(1), argument(2), 1,
        [&](Val task) { dispatch.EmitWithTable(task, argument(0), argument(3)); });
  });
}

LLVMFuncOp KernelModule::CreateCudaEntry(const schema::CudaKernelT& kernel, size_t parameters) {
  using mlir::NVVM::NVVMDialect;
  const llvm::SmallVector<mlir::Type> inputs(parameters, pointer_);
  LLVMFuncOp entry = CreateFunction(kernel.symbol, inputs, llvm_ir::Linkage::External);
  entry->setAttr(NVVMDialect::getKernelFuncAttrName(), builder_.getUnitAttr());
  entry->setAttr(NVVMDialect::getReqntidAttrName(), builder_.getDenseI32ArrayAttr(kernel.threads));
  // Without this, ptxas spills a few registers to fit one more block on a multiprocessor.
  entry->setAttr(NVVMDialect::getMinctasmAttrName(), builder_.getI32IntegerAttr(1));
  return entry;
}

Val KernelModule::BlockNumber() {
  return {builder_, mlir::NVVM::BlockIdXOp::create(builder_, builder_.getI32Type())};
}

schema::CudaKernelT KernelModule::AddCudaKernel(const std::string& symbol, size_t parameters,
                                                int64_t blocks,
                                                llvm::function_ref<void(Val, const Vals&)> emit) {
  schema::CudaKernelT kernel;
  kernel.symbol = symbol;
  kernel.blocks = blocks;
  kernel.threads = cuda::kBlockThreads;
  LLVMFuncOp entry = CreateCudaEntry(kernel, parameters);
  Vals pointers;
  for (const mlir::Value argument : entry.getArguments()) pointers.emplace_back(builder_, argument);
  emit(BlockNumber(), pointers);
  return kernel;
}

void KernelModule::EmitCudaEntry(const schema::CudaKernelT& kernel,
                                 llvm::ArrayRef<schema::Operand> operands, const Dispatch& dispatch,
                                 std::optional<int64_t> flag, int64_t shared_bytes) {
  LLVMFuncOp entry = CreateCudaEntry(kernel, kernel.operand_table ? 1 : operands.size());
  for (size_t number = 0; number < entry.getNumArguments(); ++number) {
    // With both, loads go through the read-only cache.
    if (!kernel.operand_table && operands[number].written()) continue;
    entry.setArgAttr(number, LLVMDialect::getNoAliasAttrName(), builder_.getUnitAttr());
    entry.setArgAttr(number, LLVMDialect::getReadonlyAttrName(), builder_.getUnitAttr());
  }
  const auto operand = [&](Operand position) {
    if (!kernel.operand_table) return Val(builder_, entry.getArgument(position.integer()));
    return OperandIn({builder_, entry.getArgument(0)}, position);
  };
  const Val block = BlockNumber();
  const Val shared = SharedMemory(builder_, entry, shared_bytes);
  UnlessFaulted(flag, operand, [&] {
    if (!kernel.operand_table) return dispatch.Emit(block, operand, shared);
    dispatch.EmitWithTable(block, {builder_, entry.getArgument(0)}, shared);
  });
}

}  // namespace argand::codegen
