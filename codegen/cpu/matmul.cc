// A task makes a block of rows by one panel of columns. For each stretch of k it packs the right
// operand's panel into scratch, and sweeps register tiles down it, broadcasting the left operand
// from where it lies. The sums land in scratch too, and the rest of the fusion reads them there.
//
// A complex product arrives as up to four real ones, which share their operands' loads.
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

#include "codegen/control_flow.h"
#include "codegen/cpu/schedules.h"
#include "codegen/lanes.h"
#include "codegen/memory.h"
#include "codegen/scalars.h"
#include "codegen/scope.h"

namespace argand::codegen::cpu {
namespace {

using llvm::divideCeilSigned;

constexpr int kBatch = 0, kM = 1, kN = 2, kK = 3;

struct Products {
  explicit Products(const Body& body) : all(body.NodesOf(Node::Kind::kProduct)) {
    for (const Node* product : all) rights.insert(product->operands[1]);
  }

  int64_t RightOf(const Node* product) const {
    return llvm::find(rights, product->operands[1]) - rights.begin();
  }

  llvm::SmallVector<const Node*> all;
  llvm::SmallSetVector<const Node*, 2> rights;
};

struct Tiling {
  int64_t lanes;
  // A register tile is `rows` by `vectors`, for each product.
  int64_t rows, vectors;
  // A task's rows, and the stretch of k that is packed at a time.
  int64_t block_rows, depth;

  int64_t columns() const { return vectors * lanes; }
};

// The tile that spends the fewest cycles, counting those on the padding at the edges.
Tiling ChooseTile(const Section& section, const Products& products) {
  constexpr int64_t kMostRows = 12, kMostVectors = 4;
  constexpr double kFmaLatency = 4, kPorts = 2;
  const int64_t m = section.ExtentOf(kM), n = section.ExtentOf(kN);
  const int64_t count = std::ssize(products.all), rights = std::ssize(products.rights);
  const int64_t lanes = std::clamp<int64_t>(
      llvm::PowerOf2Ceil(n), 2, section.machine.vector_bytes / ByteSize(products.all[0]->dtype));
  Tiling best{.lanes = lanes, .rows = 1, .vectors = 1};
  double fewest = HUGE_VAL;
  for (int64_t vectors = 1; vectors <= kMostVectors; ++vectors) {
    for (int64_t rows = 1; rows <= std::min(m, kMostRows); ++rows) {
      const int64_t sums = rows * vectors * count;
      if (sums + vectors * rights + 1 > section.machine.vector_registers) break;
      const int64_t loads = vectors * rights + rows * count / rights;
      // Loads run beside the arithmetic, but not for nothing.
      const double step = std::max(kFmaLatency, std::max(sums, loads) / kPorts) + 0.15 * loads;
      const double cycles = step * divideCeilSigned(m, rows) * divideCeilSigned(n, vectors * lanes);
      if (cycles >= fewest) continue;
      fewest = cycles;
      best = {.lanes = lanes, .rows = rows, .vectors = vectors};
    }
  }
  return best;
}

Tiling ChooseTiling(const Section& section, const Products& products) {
  constexpr int64_t kPanelBytes = 24 << 10;  // Stays in the first-level cache.
  constexpr int64_t kMostBlockRows = 192, kLeastBlockRows = 48;
  Tiling tiling = ChooseTile(section, products);
  const int64_t m = section.ExtentOf(kM), k = section.ExtentOf(kK);
  const int64_t row_bytes =
      tiling.columns() * std::ssize(products.rights) * ByteSize(products.all[0]->dtype);
  const int64_t stretches =
      divideCeilSigned(k, std::clamp<int64_t>(kPanelBytes / row_bytes, 16, 256));
  tiling.depth = llvm::alignTo(divideCeilSigned(k, stretches), tiling.lanes);

  // Each block packs the panel again, so there are more than needed only to feed the threads.
  const int64_t panels =
      section.ExtentOf(kBatch) * divideCeilSigned(section.ExtentOf(kN), tiling.columns());
  const double cycles_per_row = 0.5 * k * tiling.vectors * std::ssize(products.all);
  const int64_t worthwhile = std::min(divideCeilSigned(section.machine.parallelism, panels),
                                      static_cast<int64_t>(m * cycles_per_row / kCyclesPerTask));
  const int64_t blocks =
      std::max(divideCeilSigned(m, kMostBlockRows), std::min(worthwhile, m / kLeastBlockRows));
  tiling.block_rows = llvm::alignTo(divideCeilSigned(m, blocks), tiling.rows);
  return tiling;
}

class Matmul {
 public:
  explicit Matmul(const Section& section)
      : section_(section),
        products_(section.body),
        tiling_(ChooseTiling(section, products_)),
        m_(section.ExtentOf(kM)),
        n_(section.ExtentOf(kN)),
        k_(section.ExtentOf(kK)),
        element_(RegisterType(section.builder(), products_.all[0]->dtype)),
        vector_(WithLanes(element_, tiling_.lanes)),
        panels_(divideCeilSigned(n_, tiling_.columns())),
        blocks_(divideCeilSigned(m_, tiling_.block_rows)),
        first_column_(RemainderUnsigned(section.task, panels_) * tiling_.columns()),
        first_row_(RemainderUnsigned(DivideUnsigned(section.task, panels_), blocks_) *
                   tiling_.block_rows),
        end_row_(AtMost(first_row_ + tiling_.block_rows, m_)) {}

  Launch Emit() {
    Scope function(section_);
    Scope task(function, {{kBatch, DivideUnsigned(section_.task, panels_ * blocks_)}});
    For(section_.Index(0), k_, tiling_.depth, [&](Val first_k) {
      const Val depth = AtMost(k_ - first_k, tiling_.depth);
      if (IsRightContiguousAlongK()) {
        PackTransposing(task, first_k, depth);
      } else {
        Pack(task, first_k, depth);
      }
      For(first_row_, end_row_, tiling_.rows,
          [&](Val row) { MultiplyTile(task, row, first_k, depth); });
    });
    EmitEpilogue(task);
    const int64_t vectors = PanelVectors() + tiling_.block_rows * tiling_.vectors * Count();
    return {.tasks = section_.ExtentOf(kBatch) * blocks_ * panels_,
            .scratch_bytes = vectors * VectorBytes()};
  }

 private:
  int64_t Count() const { return std::ssize(products_.all); }
  int64_t Rights() const { return std::ssize(products_.rights); }
  int64_t VectorBytes() const { return tiling_.lanes * element_.getIntOrFloatBitWidth() / 8; }
  int64_t PanelVectors() const { return tiling_.depth * tiling_.vectors * Rights(); }

  // Scratch is the panel, [k][vector][right], and then the sums, [row][vector][product].
  Val PanelAt(Val k, Operand vector, int64_t right) const {
    return Advance(*section_.scratch, vector_, (k * tiling_.vectors + vector) * Rights() + right);
  }
  Val SumAt(Val row, Operand vector, int64_t product) const {
    return Advance(*section_.scratch, vector_,
                   (row * tiling_.vectors + vector) * Count() + (product + PanelVectors()));
  }

  // `lanes` points from `first`, with a mask unless `whole` says that they all lie in the axis.
  Binding Lanes(int axis, Val first, bool whole) const {
    if (whole) return {axis, first, tiling_.lanes};
    const Val left = AtMost(section_.ExtentOf(axis) - first, tiling_.lanes);
    return {axis, first, tiling_.lanes,
            LaneNumbers(section_.builder(), section_.lane_index_type, tiling_.lanes) <
                Spread(Resize(left, section_.lane_index_type), tiling_.lanes)};
  }

  bool IsRightContiguousAlongK() const {
    const Node* load = products_.rights[0];
    while (load->kind != Node::Kind::kLoad && !load->operands.empty()) load = load->operands.back();
    const ir::IndexSpace& space = section_.body.space;
    return space.StrideOf(load->index, kK) == 1 && space.StrideOf(load->index, kN) != 1;
  }

  void Pack(Scope& task, Val first_k, Val depth) {
    For(section_.Index(0), depth, 1, [&](Val k) {
      Scope row(task, {{kK, first_k + k}});
      for (int64_t vector = 0; vector < tiling_.vectors; ++vector) {
        const bool whole = (panels_ - 1) * tiling_.columns() + (vector + 1) * tiling_.lanes <= n_;
        Scope lanes(row, Lanes(kN, first_column_ + vector * tiling_.lanes, whole));
        for (auto [number, right] : llvm::enumerate(products_.rights)) {
          StoreTo(PanelAt(k, vector, number), Spread(lanes.Evaluate(right), tiling_.lanes),
                  VectorBytes());
        }
      }
    });
  }

  // Loads squares along k, and turns them in registers.
  void PackTransposing(Scope& task, Val first_k, Val depth) {
    For(section_.Index(0), tiling_.vectors, 1, [&](Val vector) {
      For(section_.Index(0), depth, tiling_.lanes, [&](Val k) {
        Scope lanes(task, Lanes(kK, first_k + k, /*whole=*/k_ % tiling_.lanes == 0));
        std::vector<Vals> squares(Rights());
        for (int64_t lane = 0; lane < tiling_.lanes; ++lane) {
          Val n = first_column_ + vector * tiling_.lanes + lane;
          if (n_ % tiling_.columns() != 0) n = AtMost(n, n_ - 1);
          Scope column(lanes, {{kN, n}});
          for (auto [square, right] : llvm::zip_equal(squares, products_.rights)) {
            square.push_back(Spread(column.Evaluate(right), tiling_.lanes));
          }
        }
        for (auto [number, square] : llvm::enumerate(squares)) {
          TransposeLanes(square);
          for (auto [row, lanes_of_n] : llvm::enumerate(square)) {
            StoreTo(PanelAt(k + row, vector, number), lanes_of_n, VectorBytes());
          }
        }
      });
    });
  }

  // The last tile is moved up to fit, and makes some rows a second time.
  Val TileStart(Val row) const {
    return m_ % tiling_.rows == 0 ? row : AtMost(row, m_ - tiling_.rows);
  }

  void MultiplyTile(Scope& task, Val row, Val first_k, Val depth) {
    const Val start = TileStart(row);
    const Val zero =
        Spread(EmitConstant(section_.builder(), Array(products_.all[0]->dtype, {})), tiling_.lanes);
    const int64_t row_size = tiling_.vectors * Count();
    const Vals sums = For(
        section_.Index(0), depth, 1, Vals(tiling_.rows * row_size, zero),
        [&](Val k, const Vals& carried) { return MultiplyStep(task, start, first_k, k, carried); });

    const auto write = [&](bool adding) {
      for (auto [number, sum] : llvm::enumerate(sums)) {
        const Val place = SumAt(row - first_row_, 0, number);
        StoreTo(place, adding ? sum + Load(place, vector_, VectorBytes()) : sum, VectorBytes());
      }
    };
    if (k_ <= tiling_.depth) return write(false);
    If(first_k == 0, [&] { write(false); }, [&] { write(true); });
  }

  Vals MultiplyStep(Scope& task, Val start, Val first_k, Val k, Vals sums) {
    Vals rights;
    for (int64_t number = 0; number < tiling_.vectors * Rights(); ++number) {
      rights.push_back(Load(PanelAt(k, 0, number), vector_, VectorBytes()));
    }
    Scope step(task, {{kK, first_k + k}});
    for (int64_t row = 0; row < tiling_.rows; ++row) {
      Scope point(step, {{kM, start + row}});
      for (auto [number, product] : llvm::enumerate(products_.all)) {
        const Val left = Spread(point.Evaluate(product->operands[0]), tiling_.lanes);
        for (int64_t vector = 0; vector < tiling_.vectors; ++vector) {
          Val& sum = sums[(row * tiling_.vectors + vector) * Count() + number];
          sum = Fma(left, rights[vector * Rights() + products_.RightOf(product)], sum);
        }
      }
    }
    return sums;
  }

  void EmitEpilogue(Scope& task) {
    const int64_t overhang = m_ % tiling_.rows;
    const Val vectors = DivideUnsigned(
        AtMost(n_ - first_column_, tiling_.columns()) + (tiling_.lanes - 1), tiling_.lanes);
    const auto stores = llvm::to_vector(llvm::make_pointer_range(section_.body.stores));
    For(first_row_, end_row_, 1, [&](Val m) {
      Scope row(task, {{kM, m}});
      Val place = m - first_row_;
      if (overhang > 0) place = Select(m < m_ - overhang, place, place + (tiling_.rows - overhang));
      For(section_.Index(0), vectors, 1, [&](Val vector) {
        Scope lanes(row,
                    Lanes(kN, first_column_ + vector * tiling_.lanes, n_ % tiling_.lanes == 0));
        for (auto [number, product] : llvm::enumerate(products_.all)) {
          const Val sum = Load(SumAt(place, vector, number), vector_, VectorBytes());
          lanes.Define(product, sum);
        }
        lanes.Write(stores);
      });
    });
  }

  const Section& section_;
  const Products products_;
  const Tiling tiling_;
  const int64_t m_, n_, k_;
  const mlir::Type element_, vector_;
  const int64_t panels_, blocks_;
  const Val first_column_, first_row_, end_row_;
};

}  // namespace

Launch EmitMatmul(const Section& section) { return Matmul(section).Emit(); }

}  // namespace argand::codegen::cpu
