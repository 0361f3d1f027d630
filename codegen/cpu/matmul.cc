// A task makes a block of the result. It packs the right operand's columns into scratch, unless
// they are still there or not worth it, and sweeps a register tile across them, broadcasting a few
// rows of the left operand. The epilogue then runs along those rows, while their sums are in cache.
#include "codegen/cpu/matmul_tiling.h"
#include "codegen/cpu/schedules.h"
#include "codegen/cpu/vectorization.h"
#include "codegen/sections/scalars.h"
#include "codegen/sections/scope.h"
#include "codegen/values/control_flow.h"
#include "codegen/values/lanes.h"
#include "codegen/values/memory.h"

namespace argand::codegen::cpu {
namespace {

class Matmul {
 public:
  explicit Matmul(const Section& section)
      : section_(section),
        products_(section.body),
        tiling_(ChooseTiling(section, products_)),
        m_(section.ExtentOf(kM)),
        n_(section.ExtentOf(kN)),
        k_(section.ExtentOf(kK)),
        element_(RegisterType(section.builder(), products_.dtype())),
        vector_(WithLanes(element_, tiling_.lanes)),
        row_blocks_(CeilDiv(m_, tiling_.block_rows)),
        column_blocks_(CeilDiv(n_, BlockColumns())),
        block_(DivideUnsigned(section.task, row_blocks_)),
        first_row_(RemainderUnsigned(section.task, row_blocks_) * tiling_.block_rows),
        end_row_(AtMost(first_row_ + tiling_.block_rows, m_)),
        first_column_(RemainderUnsigned(block_, column_blocks_) * BlockColumns()),
        columns_(n_ % BlockColumns() == 0 ? section.Index(BlockColumns())
                                          : AtMost(n_ - first_column_, BlockColumns())),
        panels_(DivideUnsigned(columns_ + (tiling_.columns() - 1), tiling_.columns())) {}

  Launch Emit() {
    Scope task(section_, {{kBatch, DivideUnsigned(block_, column_blocks_)}});
    For(section_.Index(0), k_, tiling_.slab, [&](Val first_k) {
      const Slab slab = {first_k,
                         HasOneSlab() ? section_.Index(k_) : AtMost(k_ - first_k, tiling_.slab)};
      if (tiling_.packs_right) {
        UnlessPacked(
            [&] { TransposesRight() ? PackRightTransposed(task, slab) : PackRight(task, slab); });
      }
      if (tiling_.packs_left) PackLeft(task, slab);
      For(first_row_, end_row_, tiling_.rows, [&](Val row) {
        For(section_.Index(0), slab.size, tiling_.depth, [&](Val k) {
          const auto multiply = [&](Val panel, int64_t columns) {
            MultiplyTile(task, slab, {row, panel, columns}, k);
          };
          if (!tiling_.packs_right) return ForEachPanel(multiply);
          For(section_.Index(0), panels_, 1,
              [&](Val panel) { multiply(panel, tiling_.columns()); });
        });
        If(first_k + tiling_.slab >= k_, [&] { EmitEpilogue(task, row); });
      });
    });
    const int64_t sums = (HasOneSlab() ? tiling_.rows : tiling_.block_rows) * SumsPerRow();
    return {.tasks = section_.ExtentOf(kBatch) * column_blocks_ * row_blocks_,
            .scratch_bytes = (SumsStart() + sums) * VectorBytes()};
  }

 private:
  struct Slab {
    Val first, size;
  };
  struct Tile {
    Val row, panel;
    // How many may be read.
    int64_t columns;
  };

  int64_t Lefts() const { return std::ssize(products_.lefts); }
  int64_t Rights() const { return std::ssize(products_.rights); }
  int64_t VectorBytes() const { return tiling_.lanes * ByteSize(products_.dtype()); }
  int64_t BlockColumns() const { return tiling_.block_panels * tiling_.columns(); }
  bool HasOneSlab() const { return k_ <= tiling_.slab; }

  // Scratch is a cache line for the tag, and then these three, counted in vectors.
  // The right operand: [panel][k][vector][right]. An odd line keeps the panels in different sets.
  int64_t LineVectors() const { return 64 / VectorBytes(); }
  int64_t PanelVectors() const {
    return tiling_.packs_right ? tiling_.slab * tiling_.vectors * Rights() + LineVectors() : 0;
  }
  Val RightAt(Val panel, Val k, Operand vector, int64_t right) const {
    const Val start = Advance(*section_.scratch, vector_, panel * PanelVectors() + LineVectors());
    return Advance(start, vector_, (k * tiling_.vectors + vector) * Rights() + right);
  }

  // The left operand, if it is packed: [tile][k][left][row].
  int64_t LeftLanes() const { return llvm::PowerOf2Ceil(tiling_.rows); }
  int64_t LeftsStart() const { return LineVectors() + tiling_.block_panels * PanelVectors(); }
  int64_t TileVectors() const {
    return tiling_.slab / tiling_.lanes * Lefts() * LeftLanes() + LineVectors();
  }
  Val LeftAt(Val row, Val k, int64_t left) const {
    const Val tile = DivideUnsigned(row - first_row_, tiling_.rows);
    const Val start = Advance(*section_.scratch, vector_, tile * TileVectors() + LeftsStart());
    return Advance(start, element_, (k * Lefts() + left) * LeftLanes());
  }

  // The sums: [row][product][vector], of one tile's rows unless they must wait for another slab.
  int64_t SumsStart() const {
    return LeftsStart() +
           (tiling_.packs_left ? tiling_.block_rows / tiling_.rows * TileVectors() : 0);
  }
  int64_t BlockVectors() const { return tiling_.block_panels * tiling_.vectors; }
  int64_t SumsPerRow() const { return BlockVectors() * products_.count(); }
  Val SumsOfTile(Val row) const {
    const Val earlier = HasOneSlab() ? section_.Index(0) : row - first_row_;
    return Advance(*section_.scratch, vector_, earlier * SumsPerRow() + SumsStart());
  }

  // The tag says which block the scratch holds. It is 0 until the thread has packed one.
  void UnlessPacked(llvm::function_ref<void()> pack) {
    if (!HasOneSlab() || !section_.owns_scratch) return pack();
    const bool differs_by_batch = llvm::any_of(
        products_.rights, [](const Node* right) { return (right->axes >> kBatch & 1) != 0; });
    const Val wanted = (differs_by_batch ? block_ : first_column_) + 1;
    If(Load(*section_.scratch, wanted.type(), sizeof(int64_t)) != wanted, [&] {
      StoreTo(*section_.scratch, wanted, sizeof(int64_t));
      pack();
    });
  }

  // `lanes` points from `first`, with a mask unless `whole` says that they all lie in the axis.
  Binding Lanes(int axis, Val first, bool whole) const {
    if (whole) return {axis, first, tiling_.lanes};
    const Val left = AtMost(section_.ExtentOf(axis) - first, tiling_.lanes);
    return {axis, first, tiling_.lanes,
            section_.LaneIndices(tiling_.lanes) <
                Spread(Resize(left, section_.lane_index_type), tiling_.lanes)};
  }

  // With few rows a block takes little time, so prefetching must run two blocks of columns ahead.
  bool StreamsAlongColumns() const {
    return k_ * BlockColumns() * ByteSize(products_.dtype()) <= section_.target.l2_bytes / 8 &&
           n_ > 16 * BlockColumns();
  }
  int64_t ColumnsAhead() const { return std::max<int64_t>(2 * BlockColumns(), 128); }

  bool TransposesRight() const {
    return StoredStride(section_.body, products_.rights[0], kK) == 1 &&
           StoredStride(section_.body, products_.rights[0], kN) != 1;
  }

  // With the number of its columns, of which the last panel may have fewer.
  void ForEachPanel(llvm::function_ref<void(Val panel, int64_t columns)> visit) {
    const Val whole_panels = DivideUnsigned(columns_, tiling_.columns());
    For(section_.Index(0), whole_panels, 1, [&](Val panel) { visit(panel, tiling_.columns()); });
    if (const int64_t rest = n_ % tiling_.columns(); rest > 0) {
      If(whole_panels < panels_, [&] { visit(whole_panels, rest); });
    }
  }

  // A panel's values at the k of `step`, as [vector][right].
  Vals ReadRight(Scope& step, Val panel, int64_t columns) {
    Vals rights;
    for (int64_t vector = 0; vector < tiling_.vectors; ++vector) {
      // A vector wholly past the end repeats the last one.
      const int64_t start = std::min(vector, (columns - 1) / tiling_.lanes) * tiling_.lanes;
      const Val first = first_column_ + panel * tiling_.columns() + start;
      Scope lanes(step, Lanes(kN, first, /*whole=*/start + tiling_.lanes <= columns));
      for (const Node* right : products_.rights) {
        rights.push_back(Spread(lanes.Evaluate(right), tiling_.lanes));
      }
    }
    return rights;
  }

  void PackRight(Scope& task, const Slab& slab) {
    For(section_.Index(0), slab.size, 1, [&](Val k) {
      Scope row(task, {{kK, slab.first + k}});
      StreamsAlongColumns() ? row.LookAhead(kN, ColumnsAhead()) : row.LookAhead(kK, kRowsAhead);
      ForEachPanel([&](Val panel, int64_t columns) {
        for (auto [number, right] : llvm::enumerate(ReadRight(row, panel, columns))) {
          StoreTo(RightAt(panel, k, 0, number), right, VectorBytes());
        }
      });
    });
  }

  // Loads squares along k, and transposes them in registers.
  void PackRightTransposed(Scope& task, const Slab& slab) {
    For(section_.Index(0), panels_ * tiling_.vectors, 1, [&](Val vector) {
      const Val panel = DivideUnsigned(vector, tiling_.vectors);
      For(section_.Index(0), slab.size, tiling_.lanes, [&](Val k) {
        Scope lanes(task, Lanes(kK, slab.first + k, /*whole=*/k_ % tiling_.lanes == 0));
        lanes.LookAhead(kBatch, 1);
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
            StoreTo(RightAt(panel, k + row, vector - panel * tiling_.vectors, number), lanes_of_n,
                    VectorBytes());
          }
        }
      });
    });
  }

  // A tile's rows are one vector. Only in the last tiles can its spare lanes lie beyond the matrix.
  void PackLeft(Scope& task, const Slab& slab) {
    const int64_t lanes = LeftLanes();
    const Val numbers = section_.LaneIndices(lanes);
    const auto pack = [&](std::optional<Val> mask) {
      For(section_.Index(0), slab.size, 1, [&](Val k) {
        Scope step(task, {{kK, slab.first + k}});
        step.LookAhead(kK, kRowsAhead);
        For(first_row_, end_row_, tiling_.rows, [&](Val row) {
          Scope rows(step, {{kM, TileStart(row), lanes, mask, {}, /*is_aligned=*/false}});
          for (auto [number, left] : llvm::enumerate(products_.lefts)) {
            StoreTo(LeftAt(row, k, number), Spread(rows.Evaluate(left), lanes),
                    ByteSize(left->dtype));
          }
        });
      });
    };
    if (lanes == tiling_.rows) return pack(std::nullopt);
    If(end_row_ + lanes <= m_, [&] { pack(std::nullopt); }, [&] { pack(numbers < tiling_.rows); });
  }

  // The last tile is moved up to fit, and makes some rows a second time.
  Val TileStart(Val row) const {
    return m_ % tiling_.rows == 0 ? row : AtMost(row, m_ - tiling_.rows);
  }

  void MultiplyTile(Scope& task, const Slab& slab, const Tile& tile, Val begin) {
    const int64_t row_size = tiling_.vectors * products_.count();
    const Val zero = Spread(ZeroOf(section_.builder(), products_.dtype()), tiling_.lanes);
    const Val end = AtMost(begin + tiling_.depth, slab.size);
    const Vals sums = For(DivideUnsigned(slab.first + begin, tiling_.run),
                          DivideUnsigned(slab.first + end, tiling_.run), 1,
                          Vals(tiling_.rows * row_size, zero), [&](Val run, Vals carried) {
                            MultiplyRun(task, slab, tile, run, carried);
                            return carried;
                          });

    const Val first = Advance(SumsOfTile(tile.row), vector_, tile.panel * tiling_.vectors);
    const auto write = [&](bool adding) {
      for (auto [number, sum] : llvm::enumerate(sums)) {
        const Val place = Advance(
            first, vector_, number / tiling_.vectors * BlockVectors() + number % tiling_.vectors);
        StoreTo(place, adding ? sum + Load(place, vector_, VectorBytes()) : sum, VectorBytes());
      }
    };
    if (k_ <= tiling_.depth) return write(false);
    If(slab.first + begin == 0, [&] { write(false); }, [&] { write(true); });
  }

  void MultiplyRun(Scope& task, const Slab& slab, const Tile& tile, Val run, Vals& sums) {
    for (int64_t i = 0; i < tiling_.run; ++i) {
      const Val k = run * tiling_.run + i;
      Scope step(task, {{.axis = kK, .first = k, .run = {{run, tiling_.run, i}}}});
      // Of a convolution's taps the last reads furthest ahead, so only that one prefetches.
      if (i + 1 == tiling_.run) step.LookAhead(kN, ColumnsAhead());
      MultiplyStep(step, tile, k - slab.first, sums);
    }
  }

  Vals LoadPackedRight(Val panel, Val k) const {
    return llvm::map_to_vector<4>(llvm::seq(tiling_.vectors * Rights()), [&](int64_t number) {
      return Load(RightAt(panel, k, 0, number), vector_, VectorBytes());
    });
  }

  void MultiplyStep(Scope& step, const Tile& tile, Val k, Vals& sums) {
    const Vals rights = tiling_.packs_right ? LoadPackedRight(tile.panel, k)
                                            : ReadRight(step, tile.panel, tile.columns);
    for (int64_t i = 0; i < tiling_.rows; ++i) {
      Scope point(step, {{kM, TileStart(tile.row) + i}});
      for (auto [which, node] : llvm::enumerate(products_.lefts)) {
        const Val left =
            Spread(tiling_.packs_left ? Load(Advance(LeftAt(tile.row, k, which), element_, i),
                                             element_, ByteSize(node->dtype))
                                      : point.Evaluate(node),
                   tiling_.lanes);
        for (auto [number, product] : llvm::enumerate(products_.all)) {
          if (product->operands[0] != node) continue;
          const int64_t right =
              llvm::find(products_.rights, product->operands[1]) - products_.rights.begin();
          for (int64_t vector = 0; vector < tiling_.vectors; ++vector) {
            Val& sum = sums[(i * products_.count() + number) * tiling_.vectors + vector];
            sum = Fma(left, rights[vector * Rights() + right], sum);
          }
        }
      }
    }
  }

  void EmitEpilogue(Scope& task, Val row) {
    const int64_t wide = tiling_.lanes * InterleaveFactor(section_.body, kN, tiling_.lanes);
    const int64_t fitting = BlockColumns() % wide == 0 ? wide : tiling_.lanes;
    // An axis of one column is in no index, so a store would not know to mask the other lanes.
    const int64_t lanes = n_ == 1 ? 1 : fitting;
    const Val whole = DivideUnsigned(columns_, lanes) * lanes;
    For(row, AtMost(row + tiling_.rows, m_), 1, [&](Val m) {
      Scope line(task, {{kM, m}});
      if (StreamsAlongColumns() || !tiling_.packs_right) line.LookAhead(kN, ColumnsAhead());
      const Val sums = Advance(SumsOfTile(row), vector_, (m - TileStart(row)) * SumsPerRow());
      const auto finish = [&](Val column, const Binding& binding) {
        Scope point(line, binding);
        for (auto [number, product] : llvm::enumerate(products_.all)) {
          const Val place = Advance(sums, element_, column + number * BlockColumns());
          point.Define(product, Load(place, WithLanes(element_, lanes), VectorBytes()));
        }
        point.WriteAll();
      };
      For(section_.Index(0), whole, lanes,
          [&](Val column) { finish(column, {kN, first_column_ + column, lanes}); });
      if (n_ % lanes == 0) return;
      If(first_column_ + columns_ == n_, [&] { finish(whole, Tail(section_, kN, lanes)); });
    });
  }

  const Section& section_;
  const Products products_;
  const Tiling tiling_;
  const int64_t m_, n_, k_;
  const mlir::Type element_, vector_;
  const int64_t row_blocks_, column_blocks_;
  // The task's block of columns, counted through the batch, and its share of the result.
  const Val block_, first_row_, end_row_, first_column_, columns_, panels_;
};

}  // namespace

Launch EmitMatmul(const Section& section) {
  if (const std::optional<Launch> launch = EmitDotProducts(section)) return *launch;
  return Matmul(section).Emit();
}

}  // namespace argand::codegen::cpu
