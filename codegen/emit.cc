#include "codegen/emit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include "codegen/collective_calls.h"
#include "codegen/cuda/library_calls.h"
#include "codegen/dependencies.h"
#include "codegen/formulas.h"
#include "codegen/job.h"
#include "ir/collectives.h"
#include "ir/diagnostics.h"
#include "ir/fft.h"
#include "ir/indexing/attention.h"
#include "ir/indexing/position.h"

namespace argand::codegen {
namespace {

// PTX allows letters, digits and underscores. The number keeps the symbols apart.
std::string SymbolFor(size_t entry, size_t node, llvm::StringRef kernel) {
  std::string symbol = llvm::formatv("argand{0}_{1}_{2}", entry, node, kernel);
  std::ranges::replace_if(symbol, [](char c) { return !llvm::isAlnum(c); }, '_');
  return symbol;
}

FaultSites ListFaultSites(mlir::func::FuncOp function, schema::EntryT& entry) {
  FaultSites sites;
  function.walk([&](ir::CheckIndexOp check) {
    sites[check] = std::ssize(entry.fault_sites);
    auto& site = *entry.fault_sites.emplace_back(std::make_unique<schema::FaultSiteT>());
    site.what = check.getWhat();
    site.location = ir::SourceLine(check.getLoc());
    site.bound = check.getBound();
  });
  return sites;
}

// Whether `legalize` would have left the op as it is, as far as right answers depend on it.
bool IsLegal(mlir::Operation* op, const passes::Machine& machine) {
  const DType dtype = ir::DTypeOf(op->getResult(0));
  const bool is_narrow = IsFloat(dtype) && ByteSize(dtype) == 2;
  if (isa<ir::ReduceOp, ir::AllReduceOp>(op)) return !is_narrow;
  if (auto attention = dyn_cast<ir::AttentionOp>(op)) return machine.is_gpu && HasKernel(attention);
  if (auto fft = dyn_cast<ir::FftOp>(op); fft && !machine.is_gpu) {
    return fft.getAxes().size() == 1 &&
           HasKernel(fft.getTransform(), SignalShape(fft)[fft.getAxes()[0]], machine.vector_bytes);
  }
  if (!isa<ir::MatmulOp>(op)) return true;
  return IsInexact(dtype) && ir::ShapeOf(op->getOperand(0)).back() > 1 &&
         (!is_narrow ||
          cast<ir::FusionOp>(op->getParentOp()).getSchedule() == ir::Schedule::kLibrary);
}

// The register tiles hold sums of one dtype, over the fusion's own loops, and nothing per k.
mlir::LogicalResult VerifyTiles(ir::FusionOp fusion) {
  const ir::Axes loops = ir::LoopsOf(fusion);
  auto matmuls = fusion.getBody()->getOps<ir::MatmulOp>();
  for (ir::MatmulOp matmul : matmuls) {
    if (ir::DomainOf(matmul) != loops || ir::DTypeOf(matmul) != ir::DTypeOf(*matmuls.begin())) {
      return ir::Reject(matmul) << "does not fit the loops of its fusion";
    }
  }
  for (mlir::Value result : fusion.getOutputs()) {
    if (ir::SizeOf(result) == ir::CountPoints(loops, /*reduced=*/false)) continue;
    return ir::Reject(fusion) << "the schedule " << stringifyEnum(fusion.getSchedule())
                              << " cannot store an element for each k";
  }
  return mlir::success();
}

// A fusion may be written by hand, or made for another machine.
mlir::LogicalResult VerifyFitsMachine(ir::FusionOp fusion, const passes::Machine& machine) {
  const ir::Schedule schedule = fusion.getSchedule();
  const bool is_tiled = schedule == ir::Schedule::kMatmul || schedule == ir::Schedule::kFft;
  if (schedule == (machine.is_gpu ? ir::Schedule::kFft : ir::Schedule::kLibrary) &&
      !ir::CollectiveIn(fusion)) {
    return ir::Reject(fusion) << "the schedule " << stringifyEnum(schedule) << " is not for "
                              << machine.architecture;
  }
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    if (IsLegal(&op, machine)) continue;
    return ir::Reject(&op) << "has no kernel for " << ir::NameOf(op.getOperand(0)) << " on "
                           << machine.architecture << "; legalize comes first";
  }
  return is_tiled ? VerifyTiles(fusion) : mlir::success();
}

mlir::LogicalResult EmitEntry(mlir::func::FuncOp function, size_t number, KernelModule& kernels,
                              ConstantPool& constants, Formulas& formulas, schema::EntryT& entry) {
  entry.name = function.getName();
  entry.arena_bytes = function->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytesAttr).getInt();
  const Placement placement(function, entry, constants);
  const FaultSites fault_sites = ListFaultSites(function, entry);
  bool ends_in_update = false;
  for (const ir::Kernel& kernel : ir::KernelsOf(function)) {
    ir::FusionOp first = kernel.front();
    const std::string symbol = SymbolFor(number, entry.nodes.size(), first.getKernel());
    schema::NodeT& node = *entry.nodes.emplace_back(std::make_unique<schema::NodeT>());
    node.name = first.getKernel();
    const auto describe = [&] {
      if (ir::CollectiveIn(first)) return DescribeCollective(kernel, placement, node);
      return first.getSchedule() == ir::Schedule::kLibrary
                 ? cuda::DescribeLibraryCall(kernel, symbol, placement, kernels, node)
                 : kernels.Add(kernel, symbol, placement, fault_sites, node);
    };
    if (Job::ShouldStop() || failed(describe())) return mlir::failure();
    formulas.Describe(kernel, placement, entry, node);
    ends_in_update = ir::WritesState(first);
  }
  if (!fault_sites.empty() && ir::HasCollectives(function)) {
    entry.nodes.insert(entry.nodes.end() - int{ends_in_update}, ShareFaults());
  }
  AddDependencies(entry);
  return mlir::success();
}

void AddInitialValues(mlir::ModuleOp module, schema::ProgramT& program) {
  llvm::StringSet<> states;
  for (const auto& entry : program.entries) {
    for (const auto& buffer : entry->buffers) {
      if (buffer->role == schema::Role::State) states.insert(buffer->name);
    }
  }
  for (ir::InitialOp initial : module.getOps<ir::InitialOp>()) {
    if (!states.contains(initial.getState())) continue;
    const mlir::DenseElementsAttr elements = initial.getValue();
    const Array array = elements.isSplat() ? ir::SplatElement(elements) : ir::ToArray(elements);
    const auto* bytes = reinterpret_cast<const uint8_t*>(array.bytes().data());
    auto& value = *program.initial_values.emplace_back(std::make_unique<schema::InitialValueT>());
    value.name = initial.getState();
    value.bytes.assign(bytes, bytes + array.bytes().size());
  }
}

}  // namespace

mlir::LogicalResult EmitProgram(mlir::ModuleOp module, const passes::Machine& machine,
                                KernelModule& kernels, schema::ProgramT& program) {
  program.target = machine.is_gpu ? schema::Target::Cuda : schema::Target::Cpu;
  program.architecture = machine.architecture;
  if (!machine.is_gpu) program.cpu_features = machine.features;
  ConstantPool constants(program.constants);
  Formulas formulas(program);
  for (auto [number, function] : llvm::enumerate(module.getOps<mlir::func::FuncOp>())) {
    for (ir::FusionOp fusion : function.getOps<ir::FusionOp>()) {
      if (failed(VerifyFitsMachine(fusion, machine))) return mlir::failure();
    }
    schema::EntryT& entry = *program.entries.emplace_back(std::make_unique<schema::EntryT>());
    if (failed(EmitEntry(function, number, kernels, constants, formulas, entry))) {
      return mlir::failure();
    }
  }
  AddInitialValues(module, program);
  return mlir::success();
}

}  // namespace argand::codegen
