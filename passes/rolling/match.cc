#include "passes/rolling/match.h"

#include "llvm/ADT/MapVector.h"

#include "ir/checkpoints.h"

namespace argand::passes {
namespace {

class Matcher {
 public:
  Matcher(const Statements& statements, Repeat repeat)
      : statements_(statements), match_{repeat.begin, repeat.period}, most_(repeat.trips()) {}

  // It goes statement by statement, so a wrong period soon shows.
  Match Run() && {
    match_.trips = most_;
    for (int64_t j = 0; j < match_.period && match_.trips >= kLeastTrips; ++j) {
      mlir::Operation* model = At(Match::kModel, j);
      Limit([&](int64_t trip) { return Differs(trip, j); });
      llvm::SmallVector<Source, 2>& sources = match_.sources.emplace_back();
      for (auto [k, slot] : llvm::enumerate(SlotsOf(model))) {
        if (match_.trips < kLeastTrips) break;
        const auto operand = [&](int64_t trip) {
          mlir::Operation* op = At(trip, j);
          return k < op->getNumOperands() ? op->getOperand(k) : SlotsOf(op)[k]->get();
        };
        sources.push_back(Follow(*slot, operand));
      }
    }
    for (auto& sources : match_.sources) {
      for (Source& source : sources)
        source.values.truncate(std::min<size_t>(source.values.size(), match_.trips));
    }
    return std::move(match_);
  }

 private:
  using Operand = llvm::function_ref<mlir::Value(int64_t trip)>;

  mlir::Operation* At(int64_t trip, int64_t statement) const {
    return statements_[match_.PositionOf(trip, statement)];
  }

  // Ends the match before the first trip that has an obstacle.
  void Limit(llvm::function_ref<const char*(int64_t trip)> obstacle_of) {
    for (int64_t trip = 0; trip < match_.trips; ++trip) {
      if (const char* obstacle = obstacle_of(trip)) {
        match_.trips = trip;
        match_.obstacle = obstacle;
      }
    }
  }

  const char* Differs(int64_t trip, int64_t j) const {
    if (!AreAlike(At(trip, j), At(Match::kModel, j))) return "its trips differ";
    // How many checkpoints hold both this trip and the one before.
    const auto spanning = [&](int64_t t) {
      const auto own = ir::CheckpointsOf(At(t, j));
      return std::ranges::mismatch(own, ir::CheckpointsOf(At(t - 1, j))).in1 - own.begin();
    };
    const bool is_regular = trip == 0 || spanning(trip) == spanning(Match::kModel);
    return is_regular ? nullptr : "its checkpoints are not regular";
  }

  // The position of the statement behind `value`, counted from the first trip.
  int64_t MakerOf(mlir::Value value) const {
    const int64_t position = statements_.PositionOf(statements_.BaseOf(value).getDefiningOp());
    return position - match_.begin;
  }

  Source Follow(mlir::OpOperand& model, Operand operand) {
    const int64_t maker = MakerOf(model.get());
    if (maker < 0) return FromOutside(model, operand);
    const Carry carry{{maker % match_.period,
                       cast<mlir::OpResult>(statements_.BaseOf(model.get())).getResultNumber()},
                      Match::kModel - maker / match_.period};
    Limit([&](int64_t trip) -> const char* {
      if (trip < carry.age) return Start({carry.product, carry.age - trip}, operand(trip), model);
      const auto [base, rest] = WithoutCommonViews(operand(trip), model.get());
      const mlir::Value made =
          At(trip - carry.age, carry.product.statement)->getResult(carry.product.result);
      return base == made && !statements_.ViewOf(rest) ? nullptr : kOtherConnections;
    });
    return {carry};
  }

  // Both values, without the outermost views that they have alike.
  std::pair<mlir::Value, mlir::Value> WithoutCommonViews(mlir::Value a, mlir::Value b) const {
    while (true) {
      mlir::Operation *first = statements_.ViewOf(a), *second = statements_.ViewOf(b);
      if (!first || !second || !AreAlike(first, second) ||
          first->getOperand(0).getType() != second->getOperand(0).getType()) {
        return {a, b};
      }
      a = first->getOperand(0);
      b = second->getOperand(0);
    }
  }

  mlir::Value WithoutReshapes(mlir::Value x) const {
    while (isa_and_present<ir::ReshapeOp, ir::ConvertOp>(statements_.ViewOf(x))) {
      x = x.getDefiningOp()->getOperand(0);
    }
    return x;
  }

  // `operand` stands where later trips have `model`.
  const char* Start(Carry carry, mlir::Value operand, mlir::OpOperand& model) {
    auto [start, later] = WithoutCommonViews(operand, model.get());
    // As for `h = 0` before the loop.
    const bool broadcasts =
        later == model.get() && !statements_.ViewOf(later) &&
        model.getOwner()->hasTrait<ir::Pointwise>() && ir::DTypeOf(start) == ir::DTypeOf(later) &&
        ir::BroadcastShapes(ir::ShapeOf(start), ir::ShapeOf(later)) == ir::ShapeOf(later).vec();
    if (MakerOf(start) >= 0 || ir::IsEmpty(later) || statements_.ViewOf(WithoutReshapes(later)) ||
        (start.getType() != later.getType() && !broadcasts)) {
      return kOtherConnections;
    }
    if (ir::SizeOf(start) == ir::SizeOf(later)) start = WithoutReshapes(start);
    const mlir::Value known = match_.starts.try_emplace(carry, start).first->second;
    return statements_.AreEqual(known, start) ? nullptr : kOtherConnections;
  }

  // A value that comes again would be stored again, and that is too dear for weights. The true
  // period is then a multiple of this one.
  Source FromOutside(mlir::OpOperand& model, Operand operand) {
    const bool is_weight = isa<ir::MatmulOp, ir::ConvolutionOp>(model.getOwner()) &&
                           ir::SizeOf(model.get()) > ir::SizeOf(model.getOwner()->getResult(0));
    const mlir::Value base = statements_.BaseOf(model.get());
    Source source;
    llvm::DenseSet<uint64_t> seen;
    bool varies = false, repeats = false, is_scattered = false;
    Limit([&](int64_t trip) -> const char* {
      const mlir::Value value = source.values.emplace_back(operand(trip));
      if (MakerOf(value) >= 0) return kOtherConnections;
      if (value.getType() != model.get().getType()) return "its shapes differ from trip to trip";
      if (!varies && statements_.AreEqual(value, source.values.front())) {
        repeats = trip > 0;
        seen.insert(statements_.HashOf(value) >> 1);
        return nullptr;
      }
      varies = true;
      repeats |= !seen.insert(statements_.HashOf(value) >> 1).second;
      for (mlir::Value x : {source.values.front(), value}) {
        const mlir::Value own = statements_.BaseOf(x);
        is_scattered |= own != base && !(statements_.IsLiteral(own) && statements_.IsLiteral(base));
      }
      const bool is_dear = repeats && (is_scattered || is_weight);
      return is_dear ? "it takes turns among several tensors" : nullptr;
    });
    return source;
  }

  const Statements& statements_;
  Match match_;
  const int64_t most_;
};

}  // namespace

Match MatchTrips(const Statements& statements, Repeat repeat) {
  return Matcher(statements, repeat).Run();
}

int64_t ChoosePhase(const Statements& statements, Repeat repeat) {
  // The last use of each value that the middle trip makes, within the next two trips.
  const int64_t period = repeat.period, first = repeat.begin + repeat.trips() / 2 * period;
  llvm::MapVector<mlir::Value, int64_t> last_uses;
  for (int64_t position = first; position < first + 3 * period; ++position) {
    for (mlir::OpOperand* slot : SlotsOf(statements[position])) {
      const mlir::Value base = statements.BaseOf(slot->get());
      const int64_t maker = statements.PositionOf(base.getDefiningOp()) - first;
      if (maker >= 0 && maker < period) last_uses[base] = position - first;
    }
  }
  // How the bytes that cross a cut change from each statement to the next.
  std::vector<int64_t> changes(3 * period + 1), crossing(period);
  for (auto [value, last] : last_uses) {
    changes[statements.PositionOf(value.getDefiningOp()) - first + 1] += ir::BytesOf(value);
    changes[last + 1] -= ir::BytesOf(value);
  }
  for (int64_t cut = 0, bytes = 0; cut < 3 * period; ++cut) {
    crossing[cut % period] += bytes += changes[cut];
  }
  // A later phase leaves one more trip outside the loop, which must be worth it.
  const int64_t spare = (repeat.end - repeat.begin) % period;
  const auto cost = [&](int64_t phase) { return crossing[phase] * (phase <= spare ? 2 : 5); };
  int64_t best = 0;
  for (int64_t phase = 1; phase < (repeat.trips() > kLeastTrips ? period : spare + 1); ++phase) {
    if (cost(phase) < cost(best)) best = phase;
  }
  return best;
}

}  // namespace argand::passes
