// A resident loop as one kernel. A task takes its band through the trips, and on each calls the
// body's sections in turn.
#include "codegen/jobs/job.h"
#include "codegen/kernels/kernel_module.h"
#include "codegen/values/memory.h"
#include "ir/control_flow.h"
#include "ir/indexing/position.h"
#include "ir/loops/scalarize.h"

namespace argand::codegen {

class KernelModule::ResidentLoop {
 public:
  ResidentLoop(KernelModule& module, ir::ScanLoopOp loop, const NodeDraft& draft)
      : module_(module), loop_(loop), draft_(draft), bands_(loop.getBandsAttr().getInt()) {}

  mlir::LogicalResult Emit() {
    if (bands_ > INT32_MAX) return ir::Reject(loop_) << "is too large for one launch";
    for (ir::FusionOp fusion : plan::FusionsWithin(loop_)) {
      if (Job::ShouldStop() || failed(AddSection(fusion))) return mlir::failure();
    }
    module_.EmitBandEntry(bands_, scratch_bytes_, draft_, [&](Val band, Val table, Val scratch) {
      scratch_ = scratch;
      FindOperands(band, table);
      EmitLoop(loop_, band);
    });
    return mlir::success();
  }

 private:
  struct Call {
    LLVMFuncOp function;
    int64_t tasks;
    ir::Values buffers;
    bool checks;
  };

  mlir::LogicalResult AddSection(ir::FusionOp fusion) {
    const Body body = Scalarize(fusion, ir::LoopsOf(fusion), module_.target_.has_simd);
    if (body.misfit) return ir::Reject(body.misfit->op) << body.misfit->reason;
    const auto section = module_.EmitSection(fusion, body, /*share=*/1, draft_.fault_sites);
    if (failed(section)) return mlir::failure();
    const auto [function, launch] = *section;
    calls_[fusion] = {function, launch.tasks,
                      llvm::map_to_vector(body.buffers, std::mem_fn(&Buffer::storage)),
                      body.ChecksIndices()};
    scratch_bytes_ = std::max(scratch_bytes_, launch.scratch_bytes);
    return mlir::success();
  }

  Val After(Val pointer, Operand bytes) const {
    return Advance(pointer, module_.builder().getI8Type(), bytes);
  }

  void FindOperands(Val band, Val table) {
    const auto find = [&](const schema::Operand& x) { return OperandIn(table, draft_.Add(x)); };
    const auto add = [&](mlir::Value value, bool written) {
      if (places_.contains(value)) return;
      places_.try_emplace(value, find(draft_.placement.OperandFor(value, written)));
    };
    for (mlir::Value operand : loop_.getOperands()) add(operand, /*written=*/false);
    for (mlir::Value result : loop_.getResults()) add(result, /*written=*/true);
    loop_.walk([&](ir::ConstantOp constant) {
      if (!constant.getValue().isSplat()) add(constant, /*written=*/false);
    });
    if (ir::HasOp<ir::CheckIndexOp>(loop_)) fault_ = find(Placement::FaultFlag(/*written=*/true));

    const int64_t first = plan::OffsetsOf(loop_).back();
    const int64_t bytes = loop_->getAttrOfType<mlir::IntegerAttr>(plan::kBandBytesAttr).getInt();
    if (bytes > 0)
      arena_ = After(find(Placement::InArena(first, bands_ * bytes)), band * bytes - first);
  }

  Val HomeOf(mlir::Value value) const {
    const auto result = cast<mlir::OpResult>(value);
    return After(*arena_, plan::OffsetsOf(result.getOwner())[result.getResultNumber()]);
  }

  Val PlaceOf(mlir::Value value) const {
    const auto known = places_.find(value);
    return known != places_.end() ? known->second : HomeOf(value);
  }

  // An operand or a result, in parts of the size that the body has.
  struct Parts {
    Val first;
    int64_t bytes, stride;
    bool is_written;
  };

  Parts PartsOf(mlir::Value whole, mlir::Value part, ir::PartStrides strides, Val band,
                bool is_written) const {
    const int64_t bytes = ir::BytesOf(part);
    return {After(PlaceOf(whole), band * (strides.band * bytes)), bytes, strides.trip * bytes,
            is_written};
  }

  struct Line {
    Val address;
    bool is_written;
  };

  // Short rows that lie far apart, are read from the last, or are written as a history's are, are
  // more than a CPU's own prefetching keeps up with. This adds a later trip's lines to `ahead`.
  Val RowOf(const Parts& parts, Val row, bool reversed, std::vector<Line>& ahead) const {
    constexpr int64_t kLine = 64, kPage = 4096, kTripsAhead = 2;
    const Val start = After(parts.first, row * parts.stride);
    const bool needs_help =
        parts.stride > parts.bytes || (parts.stride > 0 && reversed != parts.is_written);
    if (module_.target_.l2_bytes > 0 && needs_help && parts.bytes <= kPage) {
      const Val later = After(start, kTripsAhead * (reversed ? -parts.stride : parts.stride));
      for (int64_t at = 0; at < parts.bytes; at += kLine)
        ahead.push_back({After(later, at), parts.is_written});
    }
    return start;
  }

  // `band` is 0 for a loop within the resident one.
  void EmitLoop(ir::ScanLoopOp loop, Val band) {
    mlir::Block& body = *loop.getBody();
    const int64_t trips = loop.getTripsAttr().getInt();
    const size_t carries = loop.getCarries().size();
    llvm::SmallVector<Parts> taken, given;
    for (auto [i, argument] : llvm::enumerate(body.getArguments())) {
      taken.push_back(PartsOf(loop.getOperand(i), argument, ir::StridesOfOperand(loop, i), band,
                              /*is_written=*/false));
    }
    for (auto [i, yielded] : llvm::enumerate(ir::YieldedBy(body))) {
      given.push_back(PartsOf(loop.getResult(i), yielded, ir::StridesOfResult(loop, i), band,
                              /*is_written=*/true));
    }
    const Val zero = band.IntegerConstant(0);
    Vals starts;
    for (size_t i = 0; i < carries; ++i) starts.push_back(taken[i].first);
    For(zero, trips, 1, starts, [&](Val trip, const Vals& carried) {
      const bool reversed = loop.getReversed();
      std::vector<Line> ahead;
      const Val row = reversed ? trips - 1 - trip : trip;
      for (auto [i, argument] : llvm::enumerate(body.getArguments())) {
        places_.insert_or_assign(argument,
                                 i < carries ? carried[i] : RowOf(taken[i], row, reversed, ahead));
      }
      Vals next;
      for (auto [i, yielded] : llvm::enumerate(ir::YieldedBy(body))) {
        if (i < carries) {
          const Val spare = After(HomeOf(yielded), (trip & 1) * plan::SparePlaceBytes(yielded));
          next.push_back(Select(trip == trips - 1, given[i].first, spare));
        }
        places_.insert_or_assign(yielded,
                                 i < carries ? next.back() : RowOf(given[i], row, reversed, ahead));
      }
      // A core drops the prefetches that it has no room for, so each step is preceded by a share.
      llvm::ArrayRef<Line> left = ahead;
      auto steps = llvm::count_if(body, [](mlir::Operation& op) { return plan::IsNode(&op); });
      for (mlir::Operation& op : body) {
        for (auto share = plan::IsNode(&op) ? CeilDiv(std::ssize(left), steps--) : 0; share > 0;
             --share) {
          const Line& line = left.consume_front();
          Prefetch(line.address, line.is_written);
        }
        if (auto inner = dyn_cast<ir::ScanLoopOp>(op)) EmitLoop(inner, zero);
        for (ir::FusionOp section : plan::SectionsOf(&op)) EmitCalls(calls_.at(section));
      }
      return next;
    });
  }

  void EmitCalls(const Call& call) {
    Vals pointers;
    for (mlir::Value buffer : call.buffers) pointers.push_back(PlaceOf(buffer));
    if (call.checks) pointers.push_back(*fault_);
    pointers.push_back(*scratch_);
    module_.RunTasks(call.tasks, *scratch_, [&](Val task) {
      LLVMFuncOp function = call.function;
      Vals arguments = {Resize(task, function.getArgument(0).getType())};
      arguments.append(pointers);
      EmitCall(function, arguments);
    });
  }

  KernelModule& module_;
  ir::ScanLoopOp loop_;
  const NodeDraft& draft_;
  const int64_t bands_;
  llvm::DenseMap<mlir::Operation*, Call> calls_;
  int64_t scratch_bytes_ = 0;

  // Of the values that have no offset in the arena.
  llvm::DenseMap<mlir::Value, Val> places_;
  // Where the arena would start, if this band's temporaries were the first band's.
  std::optional<Val> arena_;
  std::optional<Val> fault_, scratch_;
};

mlir::LogicalResult KernelModule::AddResidentLoop(ir::ScanLoopOp loop, const NodeDraft& draft) {
  return ResidentLoop(*this, loop, draft).Emit();
}

}  // namespace argand::codegen
