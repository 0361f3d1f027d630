#include "codegen/program/emit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include "codegen/jobs/job.h"
#include "codegen/program/formulas.h"
#include "codegen/program/loops.h"
#include "ir/collectives.h"
#include "ir/control_flow.h"
#include "ir/diagnostics.h"
#include "ir/fft.h"
#include "ir/indexing/attention.h"
#include "ir/indexing/position.h"
#include "ir/notes.h"
#include "passes/library/routines.h"
#include "passes/target/op_cycles.h"
#include "passes/target/solver_choice.h"
#include "runtime/artifact/dependencies.h"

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
bool IsLegal(mlir::Operation* op, const passes::Target& target) {
  auto fusion = cast<ir::FusionOp>(op->getParentOp());
  if (op->hasTrait<ir::Solver>() && fusion.getSchedule() != ir::Schedule::kLibrary) {
    return fusion.getSchedule() == ir::Schedule::kSolver && passes::IsGeneratedSolver(op, target);
  }
  const DType dtype = ir::DTypeOf(op->getResult(0));
  const bool is_narrow = IsFloat(dtype) && ByteSize(dtype) == 2;
  if (isa<ir::ReduceOp, ir::AllReduceOp>(op)) return !is_narrow;
  if (auto attention = dyn_cast<ir::AttentionOp>(op))
    return target.Has(ir::Schedule::kAttention) && HasKernel(attention);
  if (auto fft = dyn_cast<ir::FftOp>(op); fft && target.Has(ir::Schedule::kFft)) {
    return fft.getAxes().size() == 1 &&
           HasKernel(fft.getTransform(), SignalShape(fft)[fft.getAxes()[0]], target.vector_bytes);
  }
  if (!isa<ir::MatmulOp>(op)) return true;
  return IsInexact(dtype) && ir::ShapeOf(op->getOperand(0)).back() > 1 &&
         (!is_narrow || fusion.getSchedule() == ir::Schedule::kLibrary);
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
mlir::LogicalResult VerifyFitsTarget(ir::FusionOp fusion, const passes::Target& target) {
  const ir::Schedule schedule = fusion.getSchedule();
  const bool is_tiled = schedule == ir::Schedule::kMatmul || schedule == ir::Schedule::kFft;
  if (!target.Has(schedule)) {
    return ir::Reject(fusion) << "the schedule " << stringifyEnum(schedule) << " is not for "
                              << target.architecture;
  }
  for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
    if (IsLegal(&op, target)) continue;
    return ir::Reject(&op) << "has no kernel for " << ir::NameOf(op.getOperand(0)) << " on "
                           << target.architecture << "; legalize comes first";
  }
  return is_tiled ? VerifyTiles(fusion) : mlir::success();
}

mlir::LogicalResult VerifyCall(plan::CallOp call, const passes::Target& target) {
  const plan::Sections sections = plan::SectionsOf(call);
  const bool is_group = call.getRoutine() == passes::kGemmGroup;
  for (ir::FusionOp section : sections) {
    const llvm::StringRef routine = passes::RoutineOf(section, target);
    if (routine.empty()) return mlir::failure();
    if (is_group ||
        (routine == call.getRoutine() && (sections.size() == 1 || ir::CollectiveIn(call))))
      continue;
    return ir::Reject(section) << "cannot be a section of the call '" << call.getRoutine() << "'";
  }
  return mlir::success();
}

// Sets the fault flag on every rank if any has met a bad index, so that all skip the update.
std::unique_ptr<schema::NodeT> ShareFaults() {
  auto node = std::make_unique<schema::NodeT>();
  node->name = "share_faults";
  // As a reader it follows the kernels that check, and as a writer it precedes the update.
  node->operands = {{0, sizeof(int64_t), 0, schema::Space::Fault, /*_written=*/true},
                    Placement::FaultFlag(/*written=*/false)};
  node->work.Set(
      schema::CollectiveT{.kind = schema::CollectiveKind::Maximum, .dtype = schema::DType::I64});
  return node;
}

class EntryEmitter {
 public:
  EntryEmitter(mlir::func::FuncOp function, const passes::Target& target, KernelModule& kernels,
               ConstantPool& constants, Formulas& formulas, schema::ProgramT& program)
      : function_(function),
        target_(target),
        kernels_(kernels),
        formulas_(formulas),
        number_(program.entries.size()),
        entry_(*program.entries.emplace_back(std::make_unique<schema::EntryT>())),
        placement_(function, entry_, constants),
        fault_sites_(ListFaultSites(function, entry_)) {}

  mlir::LogicalResult Run() {
    entry_.name = function_.getName();
    entry_.arena_bytes =
        function_->getAttrOfType<mlir::IntegerAttr>(plan::kArenaBytesAttr).getInt();
    if (failed(VerifyLoops(function_, target_)) ||
        failed(EmitBlock(function_.front(), entry_.nodes)))
      return mlir::failure();
    if (!fault_sites_.empty() && ir::HasCollectives(function_)) {
      const bool ends_in_update = plan::WritesState(plan::StepsOf(function_.front()).back());
      entry_.nodes.insert(entry_.nodes.end() - int{ends_in_update}, ShareFaults());
    }
    AddDependencies(entry_);
    DescribeLoops(function_, entry_);
    for (const auto& [line, forward, remark] : ir::DerivativeNotesOf(function_)) {
      entry_.derivatives.push_back(std::make_unique<schema::DerivativeT>(
          schema::DerivativeT{.location = line, .forward = forward, .remark = remark}));
    }
    return mlir::success();
  }

 private:
  using Nodes = std::vector<std::unique_ptr<schema::NodeT>>;

  mlir::LogicalResult EmitBlock(mlir::Block& block, Nodes& nodes) {
    for (mlir::Operation& op : block) {
      const auto emit = [&] {
        if (auto loop = dyn_cast<ir::WhileLoopOp>(op)) return EmitWhile(loop, nodes);
        if (auto cond = dyn_cast<ir::CondOp>(op)) return EmitCond(cond, nodes);
        auto loop = dyn_cast<ir::ScanLoopOp>(op);
        if (loop && !loop.getBands()) return EmitRepeat(loop, AddNode(nodes, "repeat"));
        return loop || plan::IsNode(&op) ? EmitNode(&op, AddNode(nodes, "loop")) : mlir::success();
      };
      if (failed(emit())) return mlir::failure();
    }
    return mlir::success();
  }

  static schema::NodeT& AddNode(Nodes& nodes, const char* name) {
    nodes.push_back(std::make_unique<schema::NodeT>());
    nodes.back()->name = name;
    return *nodes.back();
  }

  // A node of the plan, or a resident loop.
  mlir::LogicalResult EmitNode(mlir::Operation* op, schema::NodeT& node) {
    const plan::Sections sections = plan::FusionsWithin(op);
    for (ir::FusionOp section : sections) {
      if (failed(VerifyFitsTarget(section, target_.For(op)))) return mlir::failure();
    }
    if (plan::IsNode(op)) node.name = ir::FusionOp(sections.front()).getKernel();
    const NodeDraft draft{SymbolFor(number_, emitted_++, node.name), placement_, fault_sites_,
                          node};
    const auto emit = [&] {
      if (auto loop = dyn_cast<ir::ScanLoopOp>(op)) return kernels_.AddResidentLoop(loop, draft);
      if (auto chain = dyn_cast<plan::ChainOp>(op)) return kernels_.AddChain(chain, draft);
      auto call = dyn_cast<plan::CallOp>(op);
      if (!call) return kernels_.AddLaunch(sections, draft);
      return failed(VerifyCall(call, target_)) ? mlir::failure() : kernels_.AddCall(call, draft);
    };
    if (Job::ShouldStop() || failed(emit())) return mlir::failure();
    node.lines = formulas_.LinesOf(sections);
    if (!target_.has_teams()) node.cycles = static_cast<float>(passes::CyclesOf(op, target_));
    // A tensor of a body has no one place to describe.
    if (plan::IsNode(op) && op->getParentOp() == function_) {
      formulas_.Describe(sections, placement_, entry_, node);
    }
    return mlir::success();
  }

  mlir::LogicalResult EmitRepeat(ir::ScanLoopOp loop, schema::NodeT& node) {
    schema::RepeatT repeat;
    repeat.trips = loop.getTripsAttr().getInt();
    repeat.places = placement_.PlacesOf(loop);
    if (failed(EmitBlock(*loop.getBody(), repeat.nodes))) return mlir::failure();
    node.work.Set(std::move(repeat));
    return mlir::success();
  }

  void AddCopy(mlir::ValueRange from, mlir::ValueRange to, Nodes& nodes) {
    schema::NodeT& node = AddNode(nodes, "carry");
    for (auto [source, destination] : llvm::zip_equal(from, to)) {
      node.operands.push_back(placement_.OperandFor(source, /*written=*/false));
      node.operands.push_back(placement_.OperandFor(destination, /*written=*/true));
    }
    node.work.Set(schema::CopyT());
  }

  void AddConditional(const char* name, mlir::Value flag, schema::ConditionalT work, Nodes& nodes) {
    schema::NodeT& node = AddNode(nodes, name);
    node.operands = {placement_.OperandFor(flag, /*written=*/false)};
    node.work.Set(std::move(work));
  }

  mlir::LogicalResult EmitWhile(ir::WhileLoopOp loop, Nodes& nodes) {
    AddCopy(loop.getCarries(), loop.getResults(), nodes);
    schema::ConditionalT work;
    work.loops = true;
    if (failed(EmitBlock(*loop.getBody(), work.nodes))) return mlir::failure();
    AddCopy(ir::YieldedBy(*loop.getBody()), loop.getResults(), work.nodes);
    AddConditional("while", loop.getResult(0), std::move(work), nodes);
    return mlir::success();
  }

  mlir::LogicalResult EmitCond(ir::CondOp cond, Nodes& nodes) {
    for (const bool negated : {false, true}) {
      schema::ConditionalT work;
      work.negated = negated;
      if (failed(EmitBlock(*cond.getBody(negated), work.nodes))) return mlir::failure();
      AddConditional(negated ? "else" : "if", cond.getPredicate(), std::move(work), nodes);
    }
    return mlir::success();
  }

  mlir::func::FuncOp function_;
  const passes::Target& target_;
  KernelModule& kernels_;
  Formulas& formulas_;
  const size_t number_;
  schema::EntryT& entry_;
  const Placement placement_;
  const FaultSites fault_sites_;
  size_t emitted_ = 0;
};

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

mlir::LogicalResult EmitProgram(mlir::ModuleOp module, const passes::Target& target,
                                KernelModule& kernels, schema::ProgramT& program) {
  ConstantPool constants(program.constants);
  Formulas formulas(program);
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (failed(EntryEmitter(function, target, kernels, constants, formulas, program).Run()))
      return mlir::failure();
  }
  AddInitialValues(module, program);
  return mlir::success();
}

}  // namespace argand::codegen
