// One loop for each axis, the reduced ones innermost, and one of them in vectors.
#include "codegen/cpu/schedules.h"
#include "codegen/cpu/vectorization.h"
#include "codegen/sections/phases.h"
#include "codegen/sections/scalars.h"
#include "codegen/sections/serial.h"
#include "codegen/values/lanes.h"
#include "codegen/values/memory.h"
#include "ir/indexing/position.h"

namespace argand::codegen::cpu {
namespace {

// Stores in scratch the values that several phases of a row need, where loading them is cheaper
// than computing them again.
class RowCache {
 public:
  // The loops' vectors run along `vector_axis`.
  RowCache(const Section& section, int vector_axis, int64_t lanes)
      : section_(section), lanes_(lanes), slot_bytes_(lanes * sizeof(float)) {
    constexpr double kCyclesToKeep = 4;
    const Body& body = section.body;
    const llvm::SmallVector<int> reduced = body.AxesWhere(/*reduced=*/true);
    if (reduced.empty()) return;
    for (int axis : reduced) {
      steps_ *= CeilDiv(section.ExtentOf(axis), axis == vector_axis ? lanes : 1);
    }
    const auto is_per_point = [&](const Node* node) {
      return (node->axes >> reduced.back() & 1) != 0;
    };
    const auto is_worth_keeping = [&](const Node* node) {
      double cycles = 0;
      for (const Node* part : Reach(node, is_per_point)) {
        if (is_per_point(part)) cycles += CyclesOf(body, *part, vector_axis, lanes);
      }
      const bool has_lanes = lanes == 1 || (node->axes >> vector_axis & 1) != 0;
      return IsFloat(node->dtype) && has_lanes && is_per_point(node) && cycles > kCyclesToKeep;
    };

    llvm::DenseMap<const Node*, int> first_phase;
    Nodes chosen;
    for (int number = 0; number < body.phases(); ++number) {
      const auto is_kept = [&](const Node* node) {
        if (!first_phase.contains(node) || !is_worth_keeping(node)) return false;
        chosen.insert(node);
        return true;
      };
      for (const Node* node : Reach(Phase(body, number).Needs(), std::not_fn(is_kept))) {
        first_phase.try_emplace(node, number);
      }
    }
    for (const Node* node : chosen) {
      slot_bytes_ = std::max(slot_bytes_, lanes * ByteSize(node->dtype));
      kept_.push_back({node, first_phase[node]});
    }
    if (scratch_bytes() > section.target.shared_cache_bytes) kept_.clear();
  }

  int64_t scratch_bytes() const { return std::ssize(kept_) * steps_ * slot_bytes_; }

  // Phase::Visit, at the point that is the row's `step`-th.
  Vals Visit(const Phase& phase, Scope& point, Val step) const {
    mlir::Builder& builder = section_.builder();
    for (auto [number, kept] : llvm::enumerate(kept_)) {
      const Val place =
          Advance(*section_.scratch, builder.getI8Type(), (step + number * steps_) * slot_bytes_);
      const mlir::Type element = RegisterType(builder, kept.node->dtype);
      if (kept.phase < phase.number()) {
        point.Remember(kept.node, Load(place, WithLanes(element, lanes_), sizeof(float)));
      } else if (kept.phase == phase.number()) {
        StoreTo(place, Spread(point.Evaluate(kept.node), lanes_), sizeof(float));
      }
    }
    return phase.Visit(point);
  }

 private:
  struct Kept {
    const Node* node;
    // The phase that computes it.
    int phase;
  };

  const Section& section_;
  int64_t lanes_, steps_ = 1, slot_bytes_;
  llvm::SmallVector<Kept> kept_;
};

class LoopNest {
 public:
  explicit LoopNest(const Section& section)
      : section_(section),
        vectors_(ChooseVectorization(section.body, section.target)),
        kept_(section, vectors_.axis, vectors_.lanes) {}

  // A task is one point of the outer axes and a chunk of the next, with all the inner ones.
  Launch Emit() {
    const llvm::SmallVector<int> parallel = section_.body.AxesWhere(/*reduced=*/false);
    Scope function(section_);
    PrefetchAcrossJumps(function);
    if (parallel.empty()) {
      EmitRow(function);
      return {.tasks = 1, .scratch_bytes = kept_.scratch_bytes()};
    }
    const double cycles = std::max(vectors_.cycles, MemoryCycles());
    const auto wanted = static_cast<int64_t>(std::max(cycles / kCyclesPerTask, 1.0));
    size_t cut = 0;
    int64_t outer_tasks = 1;
    // The vectors' axis has a last step of its own, so it cannot be left to the task's number.
    while (cut + 1 < parallel.size() && parallel[cut] != vectors_.axis &&
           outer_tasks * Steps(parallel[cut]) * 2 <= wanted) {
      outer_tasks *= Steps(parallel[cut++]);
    }
    const int axis = parallel[cut];
    const int64_t steps = CeilDiv(Steps(axis), wanted / outer_tasks);
    const int64_t chunks = CeilDiv(Steps(axis), steps);

    llvm::SmallVector<Binding> bindings;
    Val outer = DivideUnsigned(section_.task, chunks);
    for (int outer_axis : llvm::reverse(llvm::ArrayRef(parallel).take_front(cut))) {
      bindings.push_back({outer_axis, RemainderUnsigned(outer, Steps(outer_axis))});
      outer = DivideUnsigned(outer, Steps(outer_axis));
    }
    Scope task(function, bindings);
    const Val begin = RemainderUnsigned(section_.task, chunks) * (steps * LanesAlong(axis));
    EmitParallel(task, llvm::ArrayRef(parallel).drop_front(cut), begin,
                 begin + steps * LanesAlong(axis));
    return {.tasks = outer_tasks * chunks, .scratch_bytes = kept_.scratch_bytes()};
  }

 private:
  // Where other cores have made the operands, fetching them may take longer than the arithmetic.
  double MemoryCycles() const {
    constexpr double kBytesPerCycle = 8;
    const Body& body = section_.body;
    if (section_.Threads() == 1) return 0;
    const int64_t points = ir::CountPoints(body.space.axes());
    double bytes = 0;
    for (auto [number, buffer] : llvm::enumerate(body.buffers)) {
      bytes += std::min(body.SizeOf(number), points) * ByteSize(ir::DTypeOf(buffer.storage));
    }
    return bytes / kBytesPerCycle;
  }

  // Finds the innermost loop whose steps leave a short run of memory for another, far away.
  void PrefetchAcrossJumps(Scope& function) const {
    constexpr int64_t kShortRun = 1024, kPointsAhead = 512;
    const Body& body = section_.body;
    const Accesses accesses = AccessesOf(body);
    llvm::SmallVector<int> loops = body.AxesWhere(/*reduced=*/false);
    llvm::append_range(loops, body.AxesWhere(/*reduced=*/true));
    int64_t run = !loops.empty() && loops.back() == vectors_.axis ? 1 : vectors_.lanes;
    for (int axis : llvm::reverse(loops)) {
      const auto jumps = [&](const Access& access) {
        return std::abs(access.index->coefficient(axis)) >= std::max<int64_t>(2 * run, 128);
      };
      const int64_t steps = std::clamp<int64_t>(kPointsAhead / run, 1, kRowsAhead);
      if (section_.ExtentOf(axis) > 2 * steps && llvm::any_of(accesses, jumps)) {
        return function.LookAhead(axis, steps);
      }
      run *= axis == loops.back() || axis != vectors_.axis ? section_.ExtentOf(axis) : Steps(axis);
      if (run > kShortRun) return;
    }
  }

  int64_t LanesAlong(int axis) const { return axis == vectors_.axis ? vectors_.lanes : 1; }
  int64_t Steps(int axis) const { return CeilDiv(section_.ExtentOf(axis), LanesAlong(axis)); }

  // The first of `axes` runs over [begin, end), as far as it reaches.
  void EmitParallel(Scope& outer, llvm::ArrayRef<int> axes, Val begin, Val end) {
    ForVectorsAlong(section_, axes[0], begin, end, LanesAlong(axes[0]),
                    [&](const Binding& binding) {
                      Scope step(outer, binding);
                      if (axes.size() == 1) return EmitRow(step);
                      EmitParallel(step, axes.drop_front(), section_.Index(0),
                                   section_.Index(section_.ExtentOf(axes[1])));
                    });
  }

  void EmitRow(Scope& row) {
    if (section_.body.Has(Kind::kScan)) return EmitScans(row);
    const llvm::SmallVector<int> reduced = section_.body.AxesWhere(/*reduced=*/true);
    row.Write(EmitPhases(row, [&](const Phase& phase) {
      const Vals results = EmitReduced(row, phase, reduced, section_.Index(0));
      return llvm::is_contained(reduced, vectors_.axis) ? phase.CombineLanes(results) : results;
    }));
  }

  // `number` counts the steps of the reduced axes outside these.
  Vals EmitReduced(Scope& outer, const Phase& phase, llvm::ArrayRef<int> axes, Val number) {
    if (axes.empty()) return kept_.Visit(phase, outer, number);
    const int axis = axes.front();
    const int64_t lanes = LanesAlong(axis), whole = section_.ExtentOf(axis) / lanes * lanes;
    const auto emit_step = [&](const Binding& binding) {
      Scope step(outer, binding);
      return EmitReduced(step, phase, axes.drop_front(),
                         number * Steps(axis) + DivideUnsigned(binding.first, lanes));
    };
    if (whole == 0) return emit_step(Tail(section_, axis, lanes));
    Vals full = phase.Accumulate(section_.Index(0), section_.Index(whole), lanes, whole / lanes,
                                 vectors_.lanes,
                                 [&](Val first) { return emit_step({axis, first, lanes}); });
    if (whole == section_.ExtentOf(axis)) return full;
    return phase.Combine(full, emit_step(Tail(section_, axis, lanes)));
  }

  const Section& section_;
  const Vectorization vectors_;
  const RowCache kept_;
};

}  // namespace

Launch EmitLoops(const Section& section) { return LoopNest(section).Emit(); }

}  // namespace argand::codegen::cpu
