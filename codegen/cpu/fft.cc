// A vector of lines at a time: the operand's expression is evaluated into scratch with one line in
// each lane, transformed there, and read by the rest of the fusion. Where memory runs along the
// lines and not across them, either side goes by way of squares that are turned in registers.
#include <numeric>

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

#include "codegen/cpu/fft_routines.h"
#include "codegen/cpu/schedules.h"
#include "codegen/lanes.h"
#include "codegen/memory.h"
#include "codegen/scalars.h"
#include "codegen/scope.h"
#include "ir/builder.h"

namespace argand::codegen::cpu {
namespace {

using llvm::divideCeilSigned;
using Kind = Node::Kind;
using Bindings = llvm::SmallVector<Binding>;

// Some of the loops' axes, counted through as one.
class Run {
 public:
  // The positions that one vector covers.
  struct Stretch {
    Val first, count;
    Bindings bindings;
  };

  Run(const Section& section, ir::AxisSet axes) : section_(section) {
    for (auto [number, axis] : llvm::enumerate(section.body.space.axes())) {
      if ((axes >> number & 1) == 0 || axis.extent == 1) continue;
      axes_.push_back(number);
      size_ *= axis.extent;
      row_ = axis.extent;
    }
  }

  int64_t size() const { return size_; }
  // The axis that vectors run along, which needs a size above 1, and its extent.
  int innermost() const { return axes_.back(); }
  int64_t row() const { return row_; }
  int64_t Vectors(int64_t lanes) const { return size_ / row_ * divideCeilSigned(row_, lanes); }

  Bindings At(Val position) const { return Bind(axes_, position); }

  Stretch VectorAt(Val number, int64_t lanes) const {
    if (lanes == 1) return {number, section_.Index(1), At(number)};
    const int64_t per_row = divideCeilSigned(row_, lanes);
    const Val row = size_ == row_ ? section_.Index(0) : DivideUnsigned(number, per_row);
    Binding vector = {innermost(), (number - row * per_row) * lanes, lanes};
    Val count = section_.Index(lanes);
    if (row_ % lanes != 0) {
      count = AtMost(row_ - vector.first, lanes);
      vector.mask = LaneNumbers(section_.builder(), section_.lane_index_type, lanes) <
                    Spread(Resize(count, section_.lane_index_type), lanes);
    }
    Bindings bindings = Bind(llvm::ArrayRef(axes_).drop_back(), row);
    bindings.push_back(vector);
    return {row * row_ + vector.first, count, bindings};
  }

 private:
  Bindings Bind(llvm::ArrayRef<int> axes, Val position) const {
    Bindings bindings;
    for (int axis : llvm::reverse(axes)) {
      const int64_t extent = section_.ExtentOf(axis);
      bindings.push_back({axis, axis == axes[0] ? position : RemainderUnsigned(position, extent)});
      position = DivideUnsigned(position, extent);
    }
    return bindings;
  }

  const Section& section_;
  llvm::SmallVector<int> axes_;
  int64_t size_ = 1, row_ = 1;
};

// The indices that computing `roots` loads from, on this side of the transform.
std::vector<ir::Index> LoadsOf(llvm::ArrayRef<const Node*> roots) {
  llvm::SetVector<const Node*> nodes(roots.begin(), roots.end());
  std::vector<ir::Index> indices;
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (nodes[next]->kind == Kind::kLoad) indices.push_back(nodes[next]->index);
    if (nodes[next]->kind != Kind::kFft) nodes.insert_range(nodes[next]->operands);
  }
  return indices;
}

std::vector<ir::Index> EpilogueAccesses(const Body& body) {
  llvm::SmallVector<const Node*> parts;
  for (const Store& store : body.stores) llvm::append_range(parts, store.parts);
  std::vector<ir::Index> indices = LoadsOf(parts);
  for (const Store& store : body.stores) indices.push_back(store.index);
  return indices;
}

bool IsZero(const Node* node) {
  return node->kind == Kind::kConstant && ir::SplatValue(node->op->getResult(0)) == C128(0);
}

class Fft {
 public:
  explicit Fft(const Section& section)
      : section_(section),
        space_(section.body.space),
        results_(section.body.NodesOf(Kind::kFft)),
        op_(cast<ir::FftOp>(results_[0]->op)),
        operand_(results_[0]->operands),
        positions_(section, space_.AxesOf(space_.Flat(/*reduced=*/true))),
        bins_(section, BinAxes()),
        lines_(section, results_[0]->axes & ~BinAxes()),
        turns_in_(Turns(positions_, LoadsOf(operand_))),
        turns_out_(Turns(bins_, EpilogueAccesses(section.body))),
        lanes_(std::min<int64_t>(FullLanes(),
                                 llvm::PowerOf2Ceil(NeverAcross() ? lines_.size() : lines_.row()))),
        routines_(section.builder(), op_, lanes_),
        data_(*section.scratch),
        squares_(routines_.At(data_, SquaresSlot())) {}

  Launch Emit() {
    const int64_t vectors =
        NeverAcross() ? divideCeilSigned(lines_.size(), lanes_) : lines_.Vectors(lanes_);
    const double cycles = routines_.slots() * (std::log2(routines_.slots()) + 4);
    const auto per_task = static_cast<int64_t>(std::ceil(kCyclesPerTask / cycles));
    Scope function(section_);
    const Val begin = section_.task * per_task;
    For(begin, AtMost(begin + per_task, vectors), 1, [&](Val number) {
      const Run::Stretch lines = LinesAt(number);
      FillOperand(function, lines);
      routines_.Transform(data_);
      turns_out_ ? WriteAlong(function, lines) : WriteAcross(function, lines);
    });
    const int64_t squares = std::max(std::ssize(results_), std::ssize(operand_));
    return {.tasks = divideCeilSigned(vectors, per_task),
            .scratch_bytes = (SquaresSlot() + squares * lanes_) * routines_.vector_bytes()};
  }

 private:
  ir::AxisSet BinAxes() const {
    ir::AxisSet axes = 0;
    for (const Node* result : results_) axes |= space_.AxesOf(result->index);
    return axes;
  }

  int64_t FullLanes() const { return section_.machine.vector_bytes / ByteSize(results_[0]->dtype); }
  // Then a vector's lines need not be neighbours along one axis.
  bool NeverAcross() const { return turns_in_ && turns_out_; }
  // The last square of the operand may reach beyond the data.
  int64_t SquaresSlot() const { return routines_.slots() + 2 * lanes_; }

  // Whether the accesses are so much cheaper along `run` than across the lines as to pay for
  // turning.
  bool Turns(const Run& run, llvm::ArrayRef<ir::Index> accesses) const {
    constexpr double kTurnCycles = 4, kCyclesPerScatteredLane = 2;
    if (run.size() == 1 || lines_.size() == 1) return false;
    const auto cycles = [&](const Run& vectors, double sum) {
      for (const ir::Index& index : accesses) {
        const std::optional<int64_t> stride = space_.StrideOf(index, vectors.innermost());
        sum += stride == 0 || stride == 1 ? 1 : kCyclesPerScatteredLane * FullLanes();
      }
      return sum * vectors.Vectors(FullLanes()) / vectors.size();
    };
    return cycles(run, kTurnCycles) < cycles(lines_, 0);
  }

  Run::Stretch LinesAt(Val number) const {
    if (!NeverAcross()) return lines_.VectorAt(number, lanes_);
    return {number * lanes_, AtMost(lines_.size() - number * lanes_, lanes_)};
  }

  // How many positions come before the zeros that pad the operand.
  int64_t Unpadded() const {
    int64_t count = 0;
    for (const Node* part : operand_) {
      if (IsZero(part)) continue;
      const bool padded = part->kind == Kind::kChoose && IsZero(part->operands[2]) &&
                          part->operands[0]->index == space_.Flat(/*reduced=*/true);
      count = std::max(count, padded ? part->operands[0]->number : positions_.size());
    }
    return count;
  }

  Val PlaceOf(Val position, int64_t part) const {
    return routines_.At(data_, routines_.SlotBefore(position, part));
  }

  void FillOperand(Scope& function, const Run::Stretch& lines) {
    const int64_t count = Unpadded();
    if (turns_in_) {
      const int64_t row = positions_.row();
      FillAlong(
          function, lines,
          count / row * divideCeilSigned(row, lanes_) + divideCeilSigned(count % row, lanes_));
    } else {
      Scope across(function, lines.bindings);
      For(section_.Index(0), count, 1, [&](Val position) {
        Scope point(across, positions_.At(position));
        for (auto [part, node] : llvm::enumerate(operand_)) {
          routines_.Put(PlaceOf(position, part), 0, point.Evaluate(node));
        }
      });
    }
    const Val zero = EmitConstant(section_.builder(), Array(results_[0]->dtype, {}));
    For(section_.Index(count * operand_.size()), positions_.size() * operand_.size(), 1,
        [&](Val slot) { routines_.Put(data_, slot, zero); });
  }

  void FillAlong(Scope& function, const Run::Stretch& lines, int64_t vectors) {
    std::vector<int32_t> rows(lanes_);
    std::iota(rows.begin(), rows.end(), 0);
    For(section_.Index(0), vectors, 1, [&](Val number) {
      const Run::Stretch positions = positions_.VectorAt(number, lanes_);
      Scope along(function, positions.bindings);
      For(section_.Index(0), lines.count, 1, [&](Val lane) {
        Scope line(along, lines_.At(lines.first + lane));
        for (auto [part, node] : llvm::enumerate(operand_)) {
          routines_.Put(SquareOf(part), lane, line.Evaluate(node));
        }
      });
      // Whatever the spare lanes held might be subnormal, and slow.
      For(lines.count, lanes_, 1, [&](Val lane) {
        for (size_t part = 0; part < operand_.size(); ++part) {
          routines_.Put(SquareOf(part), lane, routines_.Get(SquareOf(part), 0));
        }
      });
      for (size_t part = 0; part < operand_.size(); ++part) {
        routines_.Turn(SquareOf(part), routines_.SlotTable(rows), PlaceOf(positions.first, part),
                       std::ssize(operand_));
      }
    });
  }

  Val SquareOf(size_t number) const { return routines_.At(squares_, number * lanes_); }

  // The slot of `result` for each of the bins, from `first` on. One of several slices is asked for
  // at the others' bins too, where any slot will do.
  Val SlotsOf(const Node* result, Val first) {
    const int64_t step = bins_.size() > 1 ? result->index.coefficient(bins_.innermost()) : 0;
    const int64_t last = ir::ShapeOf(op_.getResult())[op_.getAxes().back()] - 1;
    std::vector<int32_t> slots(bins_.size() + lanes_);
    for (int64_t bin = 0; bin < bins_.size(); ++bin) {
      const int64_t position = std::clamp<int64_t>(result->index.offset() + bin * step, 0, last);
      slots[bin] = routines_.SlotAfter(position, result->number);
    }
    return Advance(routines_.SlotTable(slots), section_.builder().getI32Type(), first);
  }

  void WriteStores(Scope& point) {
    point.Write(llvm::to_vector(llvm::make_pointer_range(section_.body.stores)));
  }

  void WriteAcross(Scope& function, const Run::Stretch& lines) {
    Scope across(function, lines.bindings);
    For(section_.Index(0), bins_.size(), 1, [&](Val bin) {
      Scope point(across, bins_.At(bin));
      for (const Node* result : results_) {
        point.Define(result, routines_.Get(data_, routines_.LookUp(SlotsOf(result, bin), 0)));
      }
      WriteStores(point);
    });
  }

  void WriteAlong(Scope& function, const Run::Stretch& lines) {
    For(section_.Index(0), bins_.Vectors(lanes_), 1, [&](Val number) {
      const Run::Stretch bins = bins_.VectorAt(number, lanes_);
      for (auto [square, result] : llvm::enumerate(results_)) {
        routines_.Turn(data_, SlotsOf(result, bins.first), SquareOf(square), 1);
      }
      Scope along(function, bins.bindings);
      For(section_.Index(0), lines.count, 1, [&](Val lane) {
        Scope line(along, lines_.At(lines.first + lane));
        for (auto [square, result] : llvm::enumerate(results_)) {
          line.Define(result, routines_.Get(SquareOf(square), lane));
        }
        WriteStores(line);
      });
    });
  }

  const Section& section_;
  const ir::IndexSpace& space_;
  // The parts of the result that the fusion uses, of each slice, and the parts of the operand.
  const llvm::SmallVector<const Node*> results_;
  ir::FftOp op_;
  const llvm::ArrayRef<const Node*> operand_;
  // Along the operand's lines, along the result's, and from line to line.
  const Run positions_, bins_, lines_;
  const bool turns_in_, turns_out_;
  const int64_t lanes_;
  FftRoutines routines_;
  const Val data_, squares_;
};

}  // namespace

Launch EmitFft(const Section& section) { return Fft(section).Emit(); }

}  // namespace argand::codegen::cpu
