// A team of threads for each row, and up to 16 bytes of the innermost axis for each thread. A loop
// fusion is the case of rows of one point and teams of one.
#include <numeric>

#include "llvm/Support/MathExtras.h"

#include "codegen/cuda/schedules.h"
#include "codegen/cuda/team.h"
#include "codegen/lanes.h"
#include "codegen/serial.h"
#include "ir/indexing/position.h"

namespace argand::codegen::cuda {
namespace {

int64_t ChooseLanes(const Section& section) {
  // With fewer points, more threads hide latency better than wider accesses do.
  constexpr int64_t kLeastPoints = 16 << 10;
  const Body& body = section.body;
  if (ir::CountPoints(body.space.axes()) < kLeastPoints || body.Has(Node::Kind::kScan)) return 1;
  const int innermost = std::ssize(body.space.axes()) - 1;
  int64_t widest = 4;
  const auto consider = [&](const ir::Index& index, int64_t buffer) {
    if (body.space.StrideOf(index, innermost) != 1) return;
    widest = std::max(widest, ByteSize(ir::DTypeOf(body.buffers[buffer].storage)));
  };
  for (const Node* load : body.NodesOf(Node::Kind::kLoad)) consider(load->index, load->number);
  for (const Store& store : body.stores) consider(store.index, store.buffer);
  return std::gcd(section.machine.vector_bytes / widest, section.ExtentOf(innermost));
}

class Threads {
 public:
  explicit Threads(const Section& section)
      : section_(section),
        innermost_(std::ssize(section.body.space.axes()) - 1),
        lanes_(ChooseLanes(section)),
        rows_(Steps(/*reduced=*/false)),
        length_(Steps(/*reduced=*/true)),
        team_(ChooseTeam()) {}

  Launch Emit() {
    const int64_t rows_per_block = kBlockThreads / team_.size;
    const Val thread = Resize(ThreadNumber(section_.builder()), section_.task.type());
    const Val rank = RemainderUnsigned(DivideUnsigned(thread, team_.spacing), team_.size);
    const Val row = section_.task * rows_per_block + RemainderUnsigned(thread, team_.spacing) +
                    DivideUnsigned(thread, team_.spacing * team_.size) * team_.spacing;
    if (team_.size == 1) {
      If(row < rows_, [&] { EmitRow(row, rank, std::nullopt); });
    } else {
      // Threads past the end must still shuffle and meet barriers, so they walk an empty row.
      EmitRow(AtMost(row, rows_ - 1), rank, row < rows_);
    }
    return {.tasks = llvm::divideCeilSigned(rows_, rows_per_block)};
  }

 private:
  bool LanesAreReduced() const {
    return innermost_ >= 0 && section_.body.space.axes()[innermost_].reduced;
  }

  int64_t Steps(bool reduced) const {
    const int64_t points = ir::CountPoints(section_.body.space.axes(), reduced);
    return reduced == LanesAreReduced() ? points / lanes_ : points;
  }

  // Teams grow until the GPU is full, or a member has little left to do.
  Team ChooseTeam() const {
    constexpr int64_t kLeastSteps = 4;
    if (length_ == 1 || section_.body.Has(Node::Kind::kScan)) return {};
    const auto ceil = [](int64_t n) { return static_cast<int64_t>(llvm::PowerOf2Ceil(n)); };
    const int64_t to_fill =
        ceil(llvm::divideCeilSigned(section_.machine.parallelism * kBlockThreads, rows_));
    const int64_t useful = std::min(to_fill, ceil(llvm::divideCeilSigned(length_, kLeastSteps)));
    if (LanesAreReduced()) {
      return {.size = std::clamp(useful, std::min(ceil(length_), kWarpThreads), kBlockThreads)};
    }
    // Neighbouring threads cover at least one 32-byte sector.
    const int64_t abreast = std::min<int64_t>(ceil(rows_), 8);
    const int64_t size = std::min(useful, kBlockThreads / abreast);
    return {.size = size, .spacing = kBlockThreads / size};
  }

  llvm::SmallVector<Binding> Bind(Val step, bool reduced) const {
    return BindInOrder(section_, section_.body.AxesWhere(reduced), step,
                       reduced == LanesAreReduced() ? lanes_ : 1);
  }

  void EmitRow(Val number, Val rank, std::optional<Val> exists) {
    Scope function(section_, exists);
    Scope row(function, Bind(number, /*reduced=*/false));
    if (section_.body.Has(Node::Kind::kScan)) return EmitScans(row);
    const Val end = exists ? Select(*exists, section_.Index(length_), 0) : section_.Index(length_);
    const auto stores = EmitPhases(row, [&](const Phase& phase) {
      const int64_t count = llvm::divideCeilSigned(length_, team_.size);
      const Vals own = phase.Accumulate(rank, end, team_.size, count, lanes_, [&](Val step) {
        Scope point(row, Bind(step, /*reduced=*/true));
        return phase.Visit(point);
      });
      return CombineAcross(team_, phase, LanesAreReduced() ? phase.CombineLanes(own) : own);
    });
    if (!exists) return row.Write(stores);
    If(*exists & (rank == 0), [&] { row.Write(stores); });
  }

  const Section& section_;
  const int innermost_;
  const int64_t lanes_;
  // In steps of `lanes_` where the innermost axis is among theirs.
  const int64_t rows_, length_;
  const Team team_;
};

}  // namespace

Launch EmitThreads(const Section& section) { return Threads(section).Emit(); }

}  // namespace argand::codegen::cuda
