#include "passes/loops/resident.h"

#include "ir/solvers.h"
#include "passes/library/routines.h"
#include "passes/target/gpu.h"
#include "passes/target/op_cycles.h"
#include "passes/target/solver_choice.h"

namespace argand::passes {
namespace {

bool FitsOneTask(ir::ScanLoopOp loop, const Target& target) {
  const auto misfits = [&](mlir::Operation* op) {
    const Routine* routine = RoutineFor(op, target);
    auto inner = dyn_cast<ir::ScanLoopOp>(op);
    return mlir::WalkResult(mlir::failure(
        isa<ir::CondOp, ir::WhileLoopOp, ir::AttentionOp, ir::CompositeOp>(op) ||
        (inner && inner.getBands()) || (ir::IsSolver(op) && !PrefersKernel(op, target)) ||
        (routine != nullptr && !isa<ir::MatmulOp, ir::ConvolutionOp>(op))));
  };
  return !loop.getBody()->walk(misfits).wasInterrupted();
}

int64_t LanesOf(mlir::Value x, const Target& target) {
  return target.vector_bytes / ByteSize(RealOf(ir::DTypeOf(x)));
}

// A generated transform takes a line in each lane.
int64_t MostTasks(ir::FftOp fft, const Target& target) {
  const int64_t lines = ir::SizeOf(fft) / ir::ShapeOf(fft)[fft.getAxes().back()];
  return std::max<int64_t>(lines / LanesOf(fft, target), 1);
}

// Whether the bands of the axis lie one after another.
bool IsInFront(mlir::Value value, int64_t axis) {
  return ElementCount(ir::ShapeOf(value).take_front(axis)) == 1;
}

// Whether most of what the loop reads and writes trip by trip would have to be transposed.
bool NeedsTransposes(ir::ScanLoopOp loop, const Rows& rows) {
  const size_t carries = loop.getCarries().size();
  int64_t balance = 0;
  for (mlir::Value row :
       ir::Joined(loop.getBody()->getArguments().slice(carries, loop.getSequences().size()),
                  ir::YieldedBy(*loop.getBody()).drop_front(carries))) {
    balance += IsInFront(row, rows.axes.lookup(row)) ? -ir::BytesOf(row) : ir::BytesOf(row);
  }
  return balance > 0;
}

struct Choice {
  // None for launches.
  std::optional<Banding> banding;
  // Of one trip.
  double cycles;
};
Choice Choose(ir::ScanLoopOp loop, const Target& target);

// Rough counts of the cycles that one trip takes.
class Costs {
 public:
  Costs(ir::ScanLoopOp loop, const Target& target) : target_(target), loop_(loop) {
    Add(*loop.getBody(), 1);
  }

  // With a launch for each kernel, and all the cores at work in it.
  double Launched() const { return launched_; }

  double Resident(const Rows& rows, int64_t bands) const {
    // A block's kernels hand their results on through memory, and a barrier.
    const double waiting = kernels_ * (target_.has_teams() ? 1000 : 10);
    return (Cycles(rows, bands) + waiting) * llvm::divideCeilSigned(bands, target_.cores);
  }

 private:
  struct Work {
    // The work is cut with the rows if one of these has them.
    ir::Values values;
    double cycles;
  };

  double Cycles(const Rows& rows, int64_t bands) const {
    double cycles = 0;
    for (const Work& work : work_) {
      const bool is_cut = llvm::any_of(work.values, [&](auto x) { return rows.axes.contains(x); });
      cycles += work.cycles / (is_cut ? bands : 1);
    }
    return cycles;
  }

  void AddKernel(mlir::Block& body, double times) {
    kernels_ += times;
    if (body.getParentOp() == loop_) launched_ += target_.has_teams() ? 3000 : 4000;
  }

  void Add(mlir::Block& body, double times) {
    const bool is_own = body.getParentOp() == loop_;
    AddKernel(body, times);
    for (mlir::Operation& op : body.without_terminator()) {
      if (auto loop = dyn_cast<ir::ScanLoopOp>(op)) {
        Add(*loop.getBody(), times * loop.getTrips());
        if (is_own) launched_ += loop.getTrips() * Choose(loop, target_).cycles;
        continue;
      }
      const mlir::Value y = op.getResult(0);
      const double cycles = CyclesOf(&op, target_);
      if (isa<ir::MatmulOp, ir::ConvolutionOp>(op)) {
        for (mlir::Value x : op.getOperands()) {
          // Each band reads all of a weight on each trip, from the cache that can hold it.
          const bool is_far =
              ir::BytesOf(x) > (target_.has_teams() ? kCacheBytes : target_.l2_bytes);
          work_.push_back({{x}, times * VectorsOf(x, target_) * (is_far ? 5 : 1)});
        }
      }
      if (cycles > 0 && !op.hasTrait<ir::Pointwise>() && !op.hasTrait<ir::View>()) {
        AddKernel(body, times);
        // A block waits for each task in turn, which comes to a cycle for each thread's result.
        const double results = static_cast<double>(ir::BytesOf(y)) / target_.vector_bytes;
        if (target_.has_teams()) work_.push_back({{y}, times * results});
      }
      work_.push_back({ir::Joined(op.getOperands(), y), times * cycles});
      auto fft = dyn_cast<ir::FftOp>(op);
      if (is_own)
        launched_ += cycles / std::min(target_.cores, fft ? MostTasks(fft, target_) : INT64_MAX);
    }
  }

  const Target& target_;
  ir::ScanLoopOp loop_;
  std::vector<Work> work_;
  double kernels_ = 0, launched_ = 0;
};

// As many bands as there are cores, if each still fills a product's tiles and a few vectors, and
// more if a band would not stay in cache.
int64_t BandsFor(const Rows& rows, bool has_checkpoint, const Target& target) {
  constexpr int64_t kTileRows = 4, kLeastBytes = 256;
  int64_t most = rows.count, bytes = 0, largest = 0;
  for (auto [value, axis] : rows.axes) {
    mlir::Operation* op = value.getDefiningOp();
    const Dims shape = ir::ShapeOf(value);
    if (op == nullptr || !op->hasTrait<ir::Pointwise>()) bytes += ir::BytesOf(value);
    largest = std::max(largest, ir::BytesOf(value));
    if (!target.has_simd) continue;
    if (isa_and_present<ir::MatmulOp>(op) && axis + 2 >= std::ssize(shape)) {
      most = std::min(most, shape[axis] / kTileRows);
    }
    if (auto fft = dyn_cast_if_present<ir::FftOp>(op))
      most = std::min(most, MostTasks(fft, target));
    const int64_t lanes = LanesOf(value, target);
    if (op != nullptr && ir::IsSolver(op)) most = std::min(most, 2 * ir::MatrixCount(op) / lanes);
    if (op != nullptr && op->hasTrait<ir::Pointwise>() && axis + 1 == std::ssize(shape)) {
      most = std::min(most, shape[axis] / lanes);
    }
  }
  // A checkpoint is there to save memory, and each band has its own share of every sum.
  int64_t shares = 1;
  for (mlir::Value sum : rows.partial)
    shares += isa<mlir::BlockArgument>(sum) ? ir::BytesOf(sum) : 0;
  if (has_checkpoint) most = std::min(most, largest / shares);
  const int64_t wanted =
      std::max(target.parallelism(), target.l2_bytes > 0 ? bytes / target.l2_bytes : 0);
  int64_t bands = std::max<int64_t>(std::min({most, wanted, largest / kLeastBytes}), 1);
  while (rows.count % bands != 0) --bands;
  return bands;
}

Choice Choose(ir::ScanLoopOp loop, const Target& target) {
  // Most machines have fewer cores than the plan is made for, and launches gain less there.
  const double allowance = target.has_teams() ? 1 : 3;
  const Costs costs(loop, target);
  Banding best;
  double least = costs.Resident(best.rows, 1);
  for (Rows& rows : FindRows(loop)) {
    const int64_t bands = BandsFor(rows, ir::HasOp<ir::RecomputeOp>(loop), target);
    const double cost = costs.Resident(rows, bands) * (NeedsTransposes(loop, rows) ? 3 : 1);
    if (cost >= 0.9 * least) continue;
    best = {std::move(rows), bands};
    least = cost;
  }
  const double cycles = costs.Resident(best.rows, best.bands) / allowance;
  if (cycles > costs.Launched()) return {std::nullopt, costs.Launched()};
  return {std::move(best), cycles};
}

class Splitter {
 public:
  Splitter(ir::ScanLoopOp loop, const Rows& rows, int64_t bands)
      : loop_(loop), body_(*loop.getBody()), rows_(rows), bands_(bands), builder_(loop) {}

  void Run() {
    for (auto [operand, argument] : llvm::zip_equal(loop_->getOpOperands(), body_.getArguments())) {
      operand.set(Pass(builder_(operand.get()), argument).value());
    }
    for (auto [value, axis] : rows_.axes) {
      const Dims shape = ir::ShapeOf(value);
      SetShape(value, ir::WithSize(shape, axis, shape[axis] / bands_));
    }
    builder_.setInsertionPointAfter(loop_);
    for (auto [result, yielded] : llvm::zip_equal(loop_.getResults(), ir::YieldedBy(body_))) {
      const bool is_carry = result.getResultNumber() < loop_.getCarries().size();
      const mlir::Value part = is_carry ? body_.getArgument(result.getResultNumber()) : yielded;
      const auto* cut = rows_.axes.find(part);
      if (bands_ == 1 || (cut != rows_.axes.end() && IsInFront(part, cut->second))) continue;
      const auto uses = UsesOf(result);
      const Shape shape = ir::ShapeOf(result).vec();
      const Shape band = ir::Spliced(ir::ShapeOf(yielded), 0, 0, bands_);
      SetShape(result, is_carry ? band : ir::Spliced(band, 0, 0, shape[0]));
      const Val whole = Reshape(Gather(builder_(result), part, is_carry ? 0 : 1), shape);
      for (mlir::OpOperand* use : uses) use->set(whole.value());
    }
    loop_.setBands(bands_);
  }

 private:
  static void SetShape(mlir::Value value, Dims shape) {
    value.setType(ir::TensorType(value.getContext(), ir::DTypeOf(value), shape));
  }

  Val Pass(Val x, mlir::BlockArgument argument) {
    const int64_t front = x.rank() - std::ssize(ir::ShapeOf(argument));
    if (const auto* cut = rows_.axes.find(argument); cut != rows_.axes.end()) {
      const int64_t axis = front + cut->second;
      return IsInFront(argument, cut->second) ? x
                                              : MoveAxis(SplitAxis(x, axis, bands_), axis, front);
    }
    if (argument.getArgNumber() >= loop_.getCarries().size()) return x;
    x = WithRank(x, x.rank() + 1);
    return rows_.partial.contains(argument) ? Pad(x, 0, 0, bands_ - 1)
                                            : AlongWholeAxis(x, 0, bands_);
  }

  // Axis `front` of x counts the bands of `part`.
  Val Gather(Val x, mlir::Value part, int64_t front) const {
    if (const auto* cut = rows_.axes.find(part); cut != rows_.axes.end()) {
      return MoveAxis(x, front, front + cut->second);
    }
    return rows_.partial.contains(part) ? Sum(x, front) : Narrow(x, front, 0, 1);
  }

  ir::ScanLoopOp loop_;
  mlir::Block& body_;
  const Rows& rows_;
  const int64_t bands_;
  ir::Builder builder_;
};

}  // namespace

std::optional<Banding> ChooseBanding(ir::ScanLoopOp loop, const Target& target) {
  return FitsOneTask(loop, target) ? Choose(loop, target).banding : std::nullopt;
}

void MakeResident(ir::ScanLoopOp loop, const Banding& banding) {
  Splitter(loop, banding.rows, banding.bands).Run();
}

}  // namespace argand::passes
