#include "codegen/emit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include "codegen/cuda/library_calls.h"
#include "codegen/dependencies.h"
#include "ir/diagnostics.h"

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

mlir::LogicalResult EmitEntry(mlir::func::FuncOp function, size_t number, KernelModule& kernels,
                              ConstantPool& constants, schema::EntryT& entry) {
  entry.name = function.getName();
  entry.arena_bytes = function->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytesAttr).getInt();
  const Placement placement(function, entry, constants);
  const FaultSites fault_sites = ListFaultSites(function, entry);
  for (const ir::Kernel& kernel : ir::KernelsOf(function)) {
    ir::FusionOp first = kernel.front();
    const std::string symbol = SymbolFor(number, entry.nodes.size(), first.getKernel());
    schema::NodeT& node = *entry.nodes.emplace_back(std::make_unique<schema::NodeT>());
    node.name = first.getKernel();
    if (failed(first.getSchedule() == ir::Schedule::kLibrary
                   ? cuda::DescribeLibraryCall(first, placement, node)
                   : kernels.Add(kernel, symbol, placement, fault_sites, node))) {
      return mlir::failure();
    }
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
  for (auto [number, function] : llvm::enumerate(module.getOps<mlir::func::FuncOp>())) {
    schema::EntryT& entry = *program.entries.emplace_back(std::make_unique<schema::EntryT>());
    if (failed(EmitEntry(function, number, kernels, constants, entry))) return mlir::failure();
  }
  AddInitialValues(module, program);
  return mlir::success();
}

}  // namespace argand::codegen
