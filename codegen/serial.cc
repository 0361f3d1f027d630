#include "codegen/serial.h"

#include "codegen/control_flow.h"
#include "codegen/lanes.h"
#include "codegen/memory.h"
#include "codegen/scalars.h"
#include "ir/builder.h"
#include "ir/indexing/position.h"

namespace argand::codegen {
namespace {

// Shorter sums lose little even one term after another.
constexpr int64_t kLongSum = 16;

// Kahan's step: the new sum, and what it is too large by.
std::pair<Val, Val> AddCompensated(Val sum, Val excess, Val term) {
  const Val corrected = term - excess;
  const Val next = sum + corrected;
  return {next, Select(Abs(next) < HUGE_VAL, (next - sum) - corrected, 0)};
}

int64_t LanesIn(const Scope& scope) {
  return scope.vector_binding() != nullptr ? scope.vector_binding()->lanes : 1;
}

// A scan carries two values: the parts of a complex h, or a real h and its excess.
std::pair<Val, Val> ScanStep(const Node& scan, const Vals& operands, Val h, Val second,
                             Val is_first, bool is_long) {
  if (IsComplex(scan.dtype)) {
    const Val re = operands[0], im = operands[1];
    return {Select(is_first, operands[2], re * h - im * second + operands[2]),
            Select(is_first, operands[3], re * second + im * h + operands[3])};
  }
  const Val decay = operands[0], x = operands[1];
  if (!is_long || !IsFloat(scan.dtype) || ir::SplatValue(scan.op->getOperand(0)) != 1.0) {
    return {Select(is_first, x, decay * h + x), second};
  }
  const auto [sum, excess] = AddCompensated(h, second, x);
  return {Select(is_first, x, sum), excess};
}

}  // namespace

llvm::SmallVector<Binding> BindInOrder(const Section& section, llvm::ArrayRef<int> axes, Val step,
                                       int64_t lanes) {
  llvm::SmallVector<Binding> bindings;
  for (int axis : llvm::reverse(axes)) {
    const int64_t steps = llvm::divideCeilSigned(section.ExtentOf(axis), lanes);
    const Val along = axis == axes.front() ? step : RemainderUnsigned(step, steps);
    bindings.push_back({axis, along * lanes, lanes});
    step = DivideUnsigned(step, steps);
    lanes = 1;
  }
  return bindings;
}

void EmitScans(Scope& row) {
  const Section& section = row.section();
  const Body& body = section.body;
  const llvm::SmallVector<const Node*> scans = body.NodesOf(Node::Kind::kScan);
  const int64_t length = ir::CountPoints(body.space.axes(), /*reduced=*/true);
  const int64_t lanes = LanesIn(row);
  Vals zeros;
  for (const Node* scan : scans) {
    zeros.append(2, Spread(EmitConstant(section.builder(), Array(scan->dtype, {})), lanes));
  }
  For(section.Index(0), length, 1, zeros, [&](Val step, const Vals& carried) {
    Scope point(row, BindInOrder(section, body.AxesWhere(/*reduced=*/true), step));
    Vals next;
    for (const Node* scan : scans) {
      const Vals operands = llvm::map_to_vector<4>(
          scan->operands, [&](const Node* node) { return Spread(point.Evaluate(node), lanes); });
      const auto [h, second] = ScanStep(*scan, operands, carried[next.size()],
                                        carried[next.size() + 1], step == 0, length > kLongSum);
      point.Define(scan, IsComplex(scan->dtype) ? Interleave(h, second) : RoundTo(scan->dtype, h));
      next.append({h, second});
    }
    point.Write(body.StoresWhere(/*per_point=*/true));
    return next;
  });
  row.Write(body.StoresWhere(/*per_point=*/false));
}

Scatterer::Scatterer(const Section& section)
    : section_(section), scatters_(section.body.NodesOf(Node::Kind::kScatter)) {
  const bool sums = ReductionOf(scatters_[0]->op) == ir::Reduction::kSum;
  words_ = sums && IsFloat(scatters_[0]->dtype) && section.ExtentOf(kSent) > kLongSum ? 2 : 1;
}

bool Scatterer::SendsWholeRows() const {
  return scatters_[0]->dtype != DType::kBool &&
         (scatters_[0]->operands[1]->axes >> kInner & 1) == 0;
}

int64_t Scatterer::BytesPerRow() const {
  return std::ssize(scatters_) * words_ * std::max<int64_t>(ByteSize(scatters_[0]->dtype), 4);
}

// The real and the imaginary part of a complex scatter are two nodes with the same indices.
void Scatterer::Emit(Scope& column, Val first_row, int64_t rows, Val memory) const {
  const int64_t lanes = LanesIn(column);
  const Val identity = Spread(Identity(section_.builder(), scatters_[0]->op), lanes);
  const int64_t alignment = std::max(identity.width() / 8, 1);
  const int64_t row_words = std::ssize(scatters_) * words_;
  const auto word = [&](Val row, int64_t number) {
    return Advance(memory, identity.type(), row * row_words + number);
  };
  const auto load = [&](Val row, int64_t number) {
    return Load(word(row, number), identity.type(), alignment);
  };
  const Val count = AtMost(section_.ExtentOf(kPosition) - first_row, rows);

  For(section_.Index(0), count, 1, [&](Val row) {
    for (int64_t i = 0; i < row_words; ++i) StoreTo(word(row, i), identity, alignment);
  });
  For(section_.Index(0), section_.ExtentOf(kSent), 1, [&](Val step) {
    Scope sent(column, {{kSent, step}});
    const Node* index = scatters_[0]->operands[1];
    const Val row =
        Resize(Convert(sent.Evaluate(index), index->dtype, DType::kI64), step.type()) - first_row;
    If((row >= 0) & (row < count), [&] {
      Scope hit(column, {{kSent, step}});
      for (auto [number, scatter] : llvm::enumerate(scatters_)) {
        const Val term = Spread(hit.Evaluate(scatter->operands[0]), lanes);
        const int64_t at = number * words_;
        if (words_ == 1) {
          StoreTo(word(row, at), Combine(scatter->op, load(row, at), term), alignment);
          continue;
        }
        const auto [sum, excess] = AddCompensated(load(row, at), load(row, at + 1), term);
        StoreTo(word(row, at), sum, alignment);
        StoreTo(word(row, at + 1), excess, alignment);
      }
    });
  });
  For(section_.Index(0), count, 1, [&](Val row) {
    Scope result(column, {{kPosition, first_row + row}});
    for (auto [number, scatter] : llvm::enumerate(scatters_)) {
      result.Define(scatter, RoundTo(scatter->dtype, load(row, number * words_)));
    }
    result.Write(section_.body.StoresWhere(/*per_point=*/false));
  });
}

}  // namespace argand::codegen
