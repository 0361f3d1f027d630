#include "codegen/cpu/matmul_tiling.h"

#include <numeric>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/vectorization.h"
#include "passes/target/panels.h"

namespace argand::codegen::cpu {
namespace {

constexpr int64_t kTileRows = 12, kFewRows = 48, kManyRows = 4 * kFewRows;

// The size of equal parts of `total`, each at most about `most` and a multiple of `unit`.
int64_t EvenPart(int64_t total, int64_t most, int64_t unit = 1) {
  const int64_t parts = CeilDiv(total, std::max<int64_t>(most, 1));
  return llvm::alignTo(CeilDiv(total, parts), unit);
}

// The tile that spends the fewest cycles, counting those on the padding at the edges.
Tiling ChooseTile(const Section& section, const Products& products) {
  constexpr int64_t kMostVectors = 4;
  const int64_t m = section.ExtentOf(kM), n = section.ExtentOf(kN);
  const int64_t lefts = std::ssize(products.lefts), rights = std::ssize(products.rights);
  const int64_t lanes = std::clamp<int64_t>(
      llvm::PowerOf2Ceil(n), 2, section.target.vector_bytes / ByteSize(products.dtype()));
  Tiling best{.lanes = lanes, .rows = 1, .vectors = 1};
  for (int64_t vectors = 1; vectors <= kMostVectors; ++vectors) {
    for (int64_t rows = 1; rows <= std::min(m, kTileRows); ++rows) {
      const int64_t sums = rows * vectors * products.count();
      if (sums + vectors * rights + 1 > section.target.vector_registers) break;
      const double cycles = StepCycles(sums, vectors * rights + rows * lefts) * CeilDiv(m, rows) *
                            CeilDiv(n, vectors * lanes);
      if (cycles >= best.cycles) continue;
      best = {.lanes = lanes, .rows = rows, .vectors = vectors, .cycles = cycles};
    }
  }
  return best;
}

// Walking down a column of a wide matrix takes a cache line for each k, all from a few sets.
bool IsLeftWorthPacking(const Section& section, const Products& products, const Tiling& tiling) {
  const std::optional<int64_t> stride = StoredStride(section.body, products.lefts[0], kK);
  const int64_t element_bytes = ByteSize(products.dtype()) * std::ssize(products.lefts);
  const bool has_masked_loads = llvm::all_of(
      section.body.NodesOf(Kind::kLoad),
      [](const Node* load) { return (load->axes >> kK & 1) == 0 || ByteSize(load->dtype) >= 4; });
  return has_masked_loads && StoredStride(section.body, products.lefts[0], kM) == 1 &&
         tiling.rows > 1 && tiling.block_panels > 2 &&
         (!stride || *stride * element_bytes * tiling.depth > section.target.l1_bytes / 2);
}

// An operand that is read in place may have k in rows of taps or pixels. Within a run that lines up
// with those, its addresses differ by constants.
int64_t ChooseRun(const Section& section, const Node* in_place) {
  constexpr int64_t kLongestRun = 9, kPlainRun = 4;
  const int64_t k = section.ExtentOf(kK);
  int64_t row = k;
  for (const Node* node : Reach(in_place)) {
    for (auto [variable, coefficient] : node->index.terms()) {
      const auto* quotient = section.body.space.QuotientOf(variable);
      if (quotient != nullptr && quotient->dividend == ir::Index::Of(kK)) {
        row = std::min(row, quotient->divisor);
      }
    }
  }
  for (int64_t run = kLongestRun; run > 1 && row < k; --run) {
    if (k % run == 0 && (row % run == 0 || run == row * row)) return run;
  }
  return std::gcd(k, kPlainRun);
}

// Few rows use a packed block too seldom to pay for it. Read in place, a block stays in cache only
// if its rows overlap, as a convolution's patches do.
bool IsRightWorthPacking(const Section& section, const Products& products, const Tiling& tiling) {
  const Node* right = products.rights[0];
  // One thread with a tile or two of rows, as in a resident loop, would spend most of its time on
  // it.
  if (section.target.cores == 1 && section.ExtentOf(kM) <= 2 * tiling.rows &&
      StoredStride(section.body, right, kN) == 1) {
    return false;
  }
  const std::optional<int64_t> row_stride = StoredStride(section.body, right, kK);
  const bool is_in_panels =
      passes::LiesInPanels(row_stride, StoredStride(section.body, right, kN), tiling.lanes);
  if (right->kind != Kind::kLoad || products.count() > 1 ||
      (!is_in_panels && (section.ExtentOf(kM) > kFewRows || row_stride))) {
    return true;
  }
  const std::optional<Shape> offsets = section.body.NearOffsets(right->index, kN, tiling.lanes);
  return !offsets || !llvm::equal(*offsets, llvm::seq(tiling.lanes));
}

}  // namespace

std::optional<int64_t> StoredStride(const Body& body, const Node* operand, int axis) {
  while (operand->kind != Kind::kLoad && !operand->operands.empty()) {
    operand = operand->operands.back();
  }
  return body.space.StrideOf(operand->index, axis);
}

double StepCycles(int64_t sums, double loads) {
  constexpr double kFmaLatency = 4, kPorts = 2;
  // Loads run beside the arithmetic, but not for nothing.
  return std::max(kFmaLatency, std::max<double>(sums, loads) / kPorts) + 0.15 * loads;
}

double EpilogueCycles(const Section& section, int64_t lanes) {
  double cycles = 2.0 * section.body.stores.size();
  for (const Node& node : section.body.nodes) {
    if ((node.axes >> kK & 1) == 0) cycles += CyclesOf(section.body, node, kN, lanes);
  }
  return cycles;
}

Tiling ChooseTiling(const Section& section, const Products& products) {
  // The other half of each cache is for the left operand and the result.
  const int64_t l1_bytes = section.target.l1_bytes / 2, l2_bytes = section.target.l2_bytes / 2;
  constexpr int64_t kLeastPanels = 4;
  Tiling tiling = ChooseTile(section, products);
  const int64_t m = section.ExtentOf(kM), k = section.ExtentOf(kK);
  const int64_t panels = CeilDiv(section.ExtentOf(kN), tiling.columns());
  const int64_t row_bytes =
      tiling.columns() * std::ssize(products.rights) * ByteSize(products.dtype());

  tiling.packs_right = IsRightWorthPacking(section, products, tiling);
  tiling.run = ChooseRun(section, tiling.packs_right ? products.lefts[0] : products.rights[0]);
  tiling.depth =
      EvenPart(k, kMostDepth, k <= kMostDepth ? tiling.lanes : std::lcm(tiling.lanes, tiling.run));
  const int64_t chunks = CeilDiv(k, tiling.depth);
  const int64_t chunk_bytes = row_bytes * tiling.depth;
  const bool fits = std::min(panels, kLeastPanels / 2) * chunks * chunk_bytes <= l2_bytes;
  tiling.slab = fits ? chunks * tiling.depth : tiling.depth;

  // Each thread packs the blocks that it meets, so with few rows the threads divide the columns,
  // and what is packed is not worth a trip to the second-level cache.
  const int64_t room = (m <= kFewRows ? l1_bytes : l2_bytes) / (row_bytes * tiling.slab);
  const bool reads_left_along_k = StoredStride(section.body, products.lefts[0], kK) == 1;
  const int64_t rows_per_thread = !fits && reads_left_along_k ? kManyRows : 32;
  // A thread's share should be about square, so that it packs little and reads little.
  const double threads = CeilDiv(section.Threads(), section.ExtentOf(kBatch));
  const auto square = static_cast<int64_t>(std::sqrt(threads * m / section.ExtentOf(kN)));
  const int64_t threads_for_rows = std::max<int64_t>(std::min(m / rows_per_thread, square), 1);
  const int64_t share = panels / CeilDiv(threads, threads_for_rows);
  const int64_t narrowest = threads == 1 ? 2 : 1;
  const int64_t least = chunk_bytes * chunks > l1_bytes ? narrowest : kLeastPanels;
  tiling.block_panels = EvenPart(panels, std::max(std::min(room, share), least));
  tiling.packs_left = IsLeftWorthPacking(section, products, tiling);

  // A slab that holds all of k serves task after task, which may then be small.
  const double cycles_per_vector =
      0.5 * k * products.count() + EpilogueCycles(section, tiling.lanes);
  const double cycles_per_row = cycles_per_vector * tiling.vectors * tiling.block_panels;
  const auto worthwhile = static_cast<int64_t>(std::ceil(kCyclesPerTask / cycles_per_row));
  const int64_t for_each_thread = m * CeilDiv(panels, tiling.block_panels) / threads;
  const int64_t fewest =
      tiling.packs_left ? std::clamp(for_each_thread / 2, kTileRows, kFewRows) : kTileRows;
  const int64_t rows =
      fits ? std::max(worthwhile, fewest) : std::clamp(for_each_thread, 2 * kFewRows, kManyRows);
  tiling.block_rows = EvenPart(m, llvm::alignTo(rows, tiling.rows), tiling.rows);
  return tiling;
}

}  // namespace argand::codegen::cpu
