// A matmul whose vectors run along k.
#include <numeric>

#include "codegen/cpu/matmul_tiling.h"
#include "codegen/cpu/schedules.h"
#include "codegen/sections/scalars.h"
#include "codegen/sections/scope.h"
#include "codegen/values/control_flow.h"
#include "codegen/values/lanes.h"
#include "codegen/values/memory.h"

namespace argand::codegen::cpu {
namespace {

struct Plan {
  int64_t lanes;
  // The terms that lie side by side in both operands: all of k, or a row of an image.
  int64_t run;
  // A tile has a vector of sums for each of its results.
  int64_t rows = 0, columns = 0;
  // For one matrix of the batch.
  double cycles = HUGE_VAL;
};

std::optional<int64_t> ContiguousRun(const Section& section, const Products& products) {
  const ir::IndexSpace& space = section.body.space;
  int64_t run = section.ExtentOf(kK);
  for (const Node* operand : products.all[0]->operands) {
    if (operand->kind != Kind::kLoad || !operand->operands.empty() ||
        operand->index.coefficient(kK) != 1) {
      return std::nullopt;
    }
    for (auto [variable, coefficient] : operand->index.terms()) {
      if (variable == kK || (space.AxesOf(ir::Index::Of(variable)) >> kK & 1) == 0) continue;
      const ir::IndexSpace::Quotient* quotient = space.QuotientOf(variable);
      if (quotient == nullptr || quotient->dividend != ir::Index::Of(kK)) return std::nullopt;
      run = std::gcd(run, quotient->divisor);
    }
  }
  return run;
}

Plan ChoosePlan(const Section& section, const Products& products, int64_t run) {
  // Vectors that straddle two cache lines, and those that are masked, cost more than a load.
  constexpr double kPerLoad = 1.2, kPerMaskedLoad = 2, kPerResult = 8;
  const int64_t m = section.ExtentOf(kM), n = section.ExtentOf(kN), k = section.ExtentOf(kK);
  const int64_t lanes = section.target.vector_bytes / ByteSize(products.dtype());
  const int64_t whole_vectors = run / lanes, runs = k / run;
  const double results = m * n * (kPerResult + EpilogueCycles(section, 1));
  Plan best{lanes, run};
  for (int64_t rows = 1; rows <= std::min(m, section.target.vector_registers); ++rows) {
    for (int64_t columns = 1; columns <= n; ++columns) {
      const int64_t sums = rows * columns, loads = rows + columns;
      if (sums + loads + 1 > section.target.vector_registers) break;
      const double per_run = whole_vectors * StepCycles(sums, kPerLoad * loads) +
                             (run % lanes == 0 ? 0 : StepCycles(sums, kPerMaskedLoad * loads));
      const double cycles = per_run * runs * CeilDiv(m, rows) * CeilDiv(n, columns) + results;
      if (cycles < best.cycles) best = {lanes, run, rows, columns, cycles};
    }
  }
  return best;
}

class DotProducts {
 public:
  DotProducts(const Section& section, const Plan& plan)
      : section_(section),
        plan_(plan),
        product_(section.body.NodesOf(Kind::kProduct)[0]),
        element_(RegisterType(section.builder(), product_->dtype)) {}

  // A task is a chunk of a matrix's longer side, so that only the smaller operand is read again.
  Launch Emit() {
    const bool by_rows = section_.ExtentOf(kM) >= section_.ExtentOf(kN);
    const int64_t length = section_.ExtentOf(by_rows ? kM : kN);
    const int64_t breadth = section_.ExtentOf(by_rows ? kN : kM);
    const int64_t along = by_rows ? plan_.rows : plan_.columns;
    const int64_t across = by_rows ? plan_.columns : plan_.rows;
    const auto wanted = static_cast<int64_t>(std::max(plan_.cycles / kCyclesPerTask, 1.0));
    const int64_t chunk = CeilDiv(CeilDiv(length, along), wanted) * along;
    const int64_t chunks = CeilDiv(length, chunk);
    Scope task(section_, {{kBatch, DivideUnsigned(section_.task, chunks)}});
    const Val first = RemainderUnsigned(section_.task, chunks) * chunk;
    For(first, AtMost(first + chunk, length), along, [&](Val i) {
      For(section_.Index(0), breadth, across,
          [&](Val j) { by_rows ? EmitTile(task, i, j) : EmitTile(task, j, i); });
    });
    return {.tasks = section_.ExtentOf(kBatch) * chunks,
            .scratch_bytes = plan_.rows * plan_.columns * ByteSize(product_->dtype)};
  }

 private:
  struct Corner {
    Val row, column;
  };

  // The last tiles are moved back to fit, and finish only the results that are new.
  void EmitTile(Scope& task, Val row, Val column) {
    const Corner corner = {AtMost(row, section_.ExtentOf(kM) - plan_.rows),
                           AtMost(column, section_.ExtentOf(kN) - plan_.columns)};
    const int64_t alignment = ByteSize(product_->dtype);
    for (auto [number, sums] : llvm::enumerate(SumRuns(task, corner))) {
      StoreTo(Advance(*section_.scratch, element_, number), FoldLanes(sums, std::plus()),
              alignment);
    }
    For(row, corner.row + plan_.rows, 1, [&](Val m) {
      For(column, corner.column + plan_.columns, 1, [&](Val n) {
        Scope point(task, {{kM, m}, {kN, n}});
        const Val number = (m - corner.row) * plan_.columns + n - corner.column;
        point.Define(product_,
                     Load(Advance(*section_.scratch, element_, number), element_, alignment));
        point.Write(section_.body.StoresWhere(/*per_point=*/false));
      });
    });
  }

  Vals Zeros() const {
    const Val zero = ZeroOf(section_.builder(), product_->dtype);
    return Vals(plan_.rows * plan_.columns, Spread(zero, plan_.lanes));
  }

  // Runs `add` for 0, step, ... below `end`. Each chunk of that range is summed from zero, so that
  // rounding errors are no larger than a tile's.
  Vals SumInChunks(int64_t end, int64_t step, int64_t chunk, const Vals& sums,
                   llvm::function_ref<Vals(Val counter, const Vals& sums)> add) const {
    if (end <= chunk) return For(section_.Index(0), end, step, sums, add);
    return For(section_.Index(0), end, chunk, sums, [&](Val begin, Vals totals) {
      const Val stop = AtMost(begin + chunk, end);
      const Vals parts = For(begin, stop, step, Zeros(), add);
      for (auto [total, part] : llvm::zip_equal(totals, parts)) total = total + part;
      return totals;
    });
  }

  Vals SumRuns(Scope& task, const Corner& corner) {
    const int64_t chunk = std::max<int64_t>(kMostDepth * plan_.lanes / plan_.run, 1);
    return SumInChunks(section_.ExtentOf(kK) / plan_.run, 1, chunk, Zeros(),
                       [&](Val run, const Vals& sums) { return AddRun(task, corner, run, sums); });
  }

  Vals AddRun(Scope& task, const Corner& corner, Val run, const Vals& before) {
    const int64_t lanes = plan_.lanes, whole = plan_.run / lanes * lanes;
    const auto add = [&](Val step, const Vals& sums, std::optional<Val> mask = {}) {
      Scope terms(task, {{kK, run * plan_.run + step, lanes, mask, {{run, plan_.run}}}});
      return AddTerms(terms, corner, sums);
    };
    Vals after = SumInChunks(whole, lanes, kMostDepth * lanes, before, add);
    if (whole == plan_.run) return after;
    const Val numbers = section_.LaneIndices(lanes);
    return add(section_.Index(whole), after, numbers < plan_.run - whole);
  }

  Vals AddTerms(Scope& terms, const Corner& corner, Vals sums) {
    const auto read = [&](int operand, int axis, Val first, int64_t count) {
      return llvm::map_to_vector<4>(llvm::seq(count), [&](int64_t i) {
        const Val x = Scope(terms, {{axis, first + i}}).Evaluate(product_->operands[operand]);
        const std::optional<Val> mask = terms.vector_binding()->mask;
        return mask ? Select(*mask, x, 0) : x;
      });
    };
    const Vals lefts = read(0, kM, corner.row, plan_.rows);
    const Vals rights = read(1, kN, corner.column, plan_.columns);
    for (auto [number, sum] : llvm::enumerate(sums)) {
      sum = Fma(lefts[number / plan_.columns], rights[number % plan_.columns], sum);
    }
    return sums;
  }

  const Section& section_;
  const Plan plan_;
  const Node* const product_;
  const mlir::Type element_;
};

}  // namespace

std::optional<Launch> EmitDotProducts(const Section& section) {
  const Products products(section.body);
  const std::optional<int64_t> run =
      products.count() == 1 ? ContiguousRun(section, products) : std::nullopt;
  if (!run) return std::nullopt;
  const Plan plan = ChoosePlan(section, products, *run);
  const Tiling tiling = ChooseTiling(section, products);
  const int64_t columns = llvm::alignTo(section.ExtentOf(kN), tiling.columns());
  // Transposing an element of the right operand as it is packed.
  const double cycles_to_transpose = tiling.packs_right ? 0.4 : 0;
  if (plan.cycles > section.ExtentOf(kK) * (tiling.cycles + cycles_to_transpose * columns)) {
    return std::nullopt;
  }
  return DotProducts(section, plan).Emit();
}

}  // namespace argand::codegen::cpu
