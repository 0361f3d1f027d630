// Finds the loops that a tracer has unrolled. This file chooses among the repeats, match.cc checks
// how one is connected, and roll.cc builds its loop. Inner loops come first, and are then
// statements of the outer ones.
//
//   h1 = tanh(h0 @ W + x[0]); h2 = tanh(h1 @ W + x[1]); ...; stack(h1, h2, ...)
//     =>   scan_loop carrying (h0) over (x) with (W)
#include <set>

#include "ir/notes.h"
#include "ir/required_checks.h"
#include "passes/passes.h"
#include "passes/rolling/moving.h"
#include "passes/rolling/roll.h"
#include "passes/rolling/stacking.h"
#include "passes/rolling/writes.h"

namespace argand::passes {

#define GEN_PASS_DEF_ROLLLOOPS
#include "passes/passes.h.inc"

namespace {

// Fewer statements compile quickly as they are, and fuse across the trips. A product does not
// fuse so, and counts twice.
constexpr int64_t kLeastStatements = 64;

// Why the trips are better left unrolled, or null. "" means that they are no loop to speak of.
const char* WhyNotWorthIt(const Statements& statements, const Match& match, bool has_rows) {
  // A polynomial is one short kernel. And copying a layer's weights must be cheap beside its work.
  constexpr int64_t kLongFormula = 48, kDeepStack = 32, kCopiedShare = 8;
  int64_t count = 0, made_bytes = 0, copied_bytes = 0;
  bool is_formula = !has_rows, carries_work = false;
  for (auto [j, sources] : llvm::enumerate(match.sources)) {
    mlir::Operation* op = statements[match.PositionOf(0, j)];
    count += ir::IsControlFlow(op) ? kLeastStatements : isa<ir::MatmulOp>(op) ? 2 : 1;
    made_bytes += ir::TotalBytes(op->getResults());
    is_formula &= op->hasTrait<ir::Pointwise>();
    for (const Source& source : sources) {
      if (source.within) {
        carries_work |=
            source.within->age > 0 && !isa<ir::AddOp>(op) && ir::SizeOf(op->getResult(0)) > 1;
      } else if (!statements.AreEqual(source.values.front(), source.values.back()) ||
                 !statements.AreEqual(source.values.front(), source.values[1])) {
        is_formula &= statements.IsLiteral(statements.BaseOf(source.values.front()));
        if (!AreRowsOfOne(statements, source.values))
          copied_bytes += ir::BytesOf(source.values.front());
      }
    }
  }
  // Like updates of separate parameters, say, which are better side by side.
  if (copied_bytes > 0 && !carries_work) return "";
  if (count * match.trips < kLeastStatements || (is_formula && match.trips < kLongFormula))
    return "";
  if (match.trips < kDeepStack && copied_bytes * kCopiedShare > made_bytes) {
    return "stacking the tensors of its few trips would cost more than it saves";
  }
  return nullptr;
}

// The trips after which the loop should end, because only they give a large value, as for a
// snapshot. The loops in between may then be rolled in turn.
std::set<int64_t> SnapshotsOf(const Match& match, llvm::ArrayRef<Escape> escapes) {
  constexpr int64_t kLargeStack = 4 << 20;
  std::map<Product, std::set<int64_t>> trips;
  for (const Escape& escape : escapes) {
    if (ir::BytesOf(escape.use->get()) * match.trips >= kLargeStack)
      trips[escape.product].insert(escape.trip);
  }
  std::set<int64_t> snapshots;
  for (const auto& [product, some] : trips) {
    if (std::ssize(some) * kLeastTrips <= match.trips + kLeastTrips)
      snapshots.insert(some.begin(), some.end());
  }
  return snapshots;
}

// One look at a block.
class Round {
 public:
  explicit Round(mlir::Block& block) : statements_(block) {}

  // Returns whether it has rolled anything.
  bool Run() {
    ForEachRepeat(statements_.signatures(), kLeastTrips, [&](Repeat repeat, bool) {
      // What holds a rolled statement waits for the next round.
      while (repeat.trips() >= kLeastTrips) {
        int64_t end = repeat.begin;
        while (end < repeat.end && statements_[end] != nullptr) ++end;
        Try({repeat.begin, end, repeat.period});
        repeat.begin = end;
        while (repeat.begin < repeat.end && statements_[repeat.begin] == nullptr) ++repeat.begin;
      }
    });
    return has_rolled_;
  }

  // For a round that has rolled nothing. Returns whether another might, and else notes why not.
  bool PrepareAnother() {
    const std::vector<Leftover> leftovers = Leftovers();
    std::vector<Repeat> moving;
    for (const auto& [repeat, reason] : leftovers) {
      if (reason == kOtherConnections) moving.push_back(repeat);
    }
    if (PassMovingPositions(statements_, moving)) return true;
    for (const auto& [repeat, reason] : leftovers) {
      ir::AddLoopNote(statements_[repeat.begin], repeat.trips(), /*rolled=*/false, reason);
    }
    return false;
  }

 private:
  struct Leftover {
    Repeat repeat;
    const char* reason;
  };

  // It also finds the lines that repeat with other ops.
  std::vector<Leftover> Leftovers() const {
    std::vector<uint64_t> lines;
    lines.reserve(statements_.size());
    for (int64_t i = 0; i < statements_.size(); ++i) {
      lines.push_back(llvm::hash_combine(statements_[i]->getLoc(), statements_[i]->getName()));
    }
    std::vector<Leftover> leftovers;
    ForEachRepeat(lines, kLeastTrips, [&](Repeat repeat, bool is_multiple) {
      if (is_multiple || repeat.end - repeat.begin < kLeastStatements) return;
      if (const char* reason = ReasonFor(repeat); *reason != 0)
        leftovers.push_back({repeat, reason});
    });
    return leftovers;
  }

  void Try(Repeat repeat) {
    if (repeat.trips() < kLeastTrips) return;
    repeat.begin += ChoosePhase(statements_, repeat);
    while (repeat.trips() >= kLeastTrips) {
      const Match match = MatchTrips(statements_, repeat);
      if (match.trips < kLeastTrips) {
        reasons_.try_emplace(repeat.begin, match.obstacle);
        repeat.begin += repeat.period;
        continue;
      }
      repeat.begin = match.end();
      const std::vector<Escape> escapes = EscapesOf(statements_, match);
      const bool has_rows =
          llvm::any_of(escapes, [&](auto& x) { return x.trip < match.trips / 2; });
      if (const char* reason = WhyNotWorthIt(statements_, match, has_rows)) {
        reasons_[match.begin] = reason;
      } else {
        RollBetweenSnapshots(match, escapes);
      }
    }
  }

  void RollBetweenSnapshots(const Match& match, llvm::ArrayRef<Escape> escapes) {
    has_rolled_ = true;
    llvm::SmallVector<int64_t> cuts = {0};
    for (int64_t trip : SnapshotsOf(match, escapes)) {
      if (trip + 1 >= cuts.back() + kLeastTrips && trip + 1 + kLeastTrips <= match.trips)
        cuts.push_back(trip + 1);
    }
    if (cuts.size() == 1) return Roll(statements_, match, escapes);
    cuts.push_back(match.trips);
    for (auto [first, end] : llvm::zip(cuts, llvm::drop_begin(cuts))) {
      const Match part = MatchTrips(
          statements_, {match.PositionOf(first, 0), match.PositionOf(end, 0), match.period});
      if (part.trips >= kLeastTrips) Roll(statements_, part, EscapesOf(statements_, part));
    }
  }

  const char* ReasonFor(Repeat repeat) const {
    const int64_t middle = repeat.begin + repeat.trips() / 2 * repeat.period;
    const llvm::ArrayRef<uint64_t> signatures = statements_.signatures();
    bool is_connected = false;
    for (int64_t i = middle; i < middle + repeat.period; ++i) {
      for (mlir::Value x : statements_[i]->getOperands()) {
        const int64_t maker = statements_.PositionOf(statements_.BaseOf(x).getDefiningOp());
        is_connected |= maker >= middle - repeat.period && maker < middle;
      }
    }
    if (!is_connected) return "";
    for (int64_t i = middle; i < middle + repeat.period; ++i) {
      if (MustRunOnce(statements_[i])) return "each trip calls backward(), or talks to other ranks";
    }
    const auto reason = reasons_.lower_bound(repeat.begin);
    if (reason != reasons_.end() && reason->first < repeat.end) return reason->second;
    const bool differs = signatures.slice(middle, repeat.period) !=
                         signatures.slice(middle - repeat.period, repeat.period);
    return differs ? "its shapes or options differ from trip to trip, or only some trips count in "
                     "the loss"
                   : "";
  }

  Statements statements_;
  bool has_rolled_ = false;
  // By the position at which rolling was tried.
  std::map<int64_t, const char*> reasons_;
};

struct RollLoops : impl::RollLoopsBase<RollLoops> {
  void runOnOperation() override {
    if (ir::HasOp<ir::FusionOp, ir::LiteralOp>(getOperation())) {
      ir::Reject(getOperation()) << "roll-loops runs after infer-dtypes, and before fuse";
      return signalPassFailure();
    }
    if (getOperation().isExternal()) return;
    for (mlir::Block* block : ir::BlocksOf(getOperation())) {
      if (!ir::IsResident(block->getParentOp())) RollWithin(*block);
    }
  }

  static void RollWithin(mlir::Block& block) {
    CarryListWindows(block);
    CutMovingAxisFirst(block);
    ir::EraseDeadOps(block, ir::IsRequired);
    ForwardWrites(block);
    while (true) {
      ir::EraseDeadOps(block, ir::IsRequired);
      Round round(block);
      if (!round.Run() && !round.PrepareAnother()) return;
      ir::EraseDeadOps(block, ir::IsRequired);
      MergeRows(block);
    }
  }
};

}  // namespace
}  // namespace argand::passes
