// Searches for the arrangement of a fusion's teams that costs the least.
#include <cmath>

#include "codegen/cuda/team.h"
#include "ir/indexing/position.h"

namespace argand::codegen::cuda {
namespace {

class Search {
 public:
  explicit Search(const Section& section)
      : section_(section),
        body_(section.body),
        accesses_(AccessesOf(body_)),
        extents_(ExtentsOf(body_)),
        innermost_(std::ssize(extents_) - 1),
        reductions_(std::ssize(body_.NodesOf(Kind::kReduce))) {
    for (int number = 0; number < body_.phases(); ++number) {
      walks_ += int{!Phase(body_, number).empty()};
    }
  }

  Arrangement Run() {
    if (extents_.empty()) return {};
    for (const auto& [kept, reduced] : Orders()) {
      const bool lanes_are_reduced = body_.space.axes()[innermost_].reduced;
      int64_t lanes =
          MostLanes(body_, accesses_, innermost_, extents_.back(), section_.target.vector_bytes);
      for (; lanes > 0; lanes /= 2) TryTeams({kept, reduced, lanes, lanes_are_reduced});
    }
    best_.tables = TablesFor(best_);
    best_.keeps_row |= !best_.tables.empty() && FitsInRegisters(best_);
    return best_;
  }

 private:
  // The fusion's own first, and then those that suit its loads.
  llvm::SmallVector<std::pair<Order, Order>> Orders() const {
    constexpr size_t kMostOrders = 4;
    const Order kept = body_.AxesWhere(/*reduced=*/false), reduced = body_.AxesWhere(true);
    llvm::SmallVector<std::pair<Order, Order>> orders = {{kept, reduced}};
    for (const Access& access : accesses_) {
      const std::pair order(InMemoryOrder(access, kept), InMemoryOrder(access, reduced));
      const auto moves = [&](int axis) { return access.index->coefficient(axis) != 0; };
      if (orders.size() == kMostOrders || llvm::is_contained(orders, order)) continue;
      if (llvm::all_of(kept, moves) && llvm::all_of(reduced, moves)) orders.push_back(order);
    }
    return orders;
  }

  static bool FitsInRegisters(const Arrangement& plan) {
    constexpr int64_t kMostKeptPoints = 16, kMostKeptSteps = 4;
    return plan.steps() <= kMostKeptSteps && plan.steps() * plan.lanes <= kMostKeptPoints;
  }

  void TryTeams(Arrangement plan) {
    plan.rows = ir::CountPoints(body_.space.axes(), /*reduced=*/false) / plan.LanesAlong(false);
    plan.length = ir::CountPoints(body_.space.axes(), /*reduced=*/true) / plan.LanesAlong(true);
    for (int64_t size = 1; size < 2 * plan.length && size <= kBlockThreads; size *= 2) {
      for (int64_t spacing = 1; size * spacing <= kBlockThreads; spacing *= 2) {
        plan.team = {size, spacing};
        plan.keeps_row = walks_ > 1 && FitsInRegisters(plan);
        const double cost = is_alone_ ? CyclesAlone(plan) : Cost(plan);
        if (cost < least_) std::tie(best_, least_) = std::pair(plan, cost);
        // Further apart, the members are in different warps all the same.
        if (size == 1 || spacing == kWarpThreads) break;
      }
    }
  }

  WarpPoints FirstWarpOf(const Arrangement& plan) const {
    WarpPoints warp{.axis = innermost_, .lanes = plan.lanes};
    const auto [size, spacing] = plan.team;
    for (int64_t thread = 0; thread < kWarpThreads; ++thread) {
      warp.threads.emplace_back(extents_.size(), 0);
      warp.Move(plan.kept, extents_, thread % spacing + thread / (spacing * size) * spacing);
      warp.Move(plan.reduced, extents_, thread / spacing % size);
    }
    return warp;
  }

  double StepsOfAllPhases(const Arrangement& plan) const {
    return plan.steps() * (plan.keeps_row ? 1 : std::max(walks_, 1));
  }

  // How often a thread makes an access in its whole row.
  double RepeatsOf(const Access& access, const Arrangement& plan) const {
    const ir::AxisSet along_row = body_.space.AxesOf(body_.space.Flat(/*reduced=*/true));
    return (body_.space.AxesOf(*access.index) & along_row) != 0 ? StepsOfAllPhases(plan) : 1;
  }

  double RowCostOf(const Access& access, const Arrangement& plan, const WarpPoints& warp) const {
    return RepeatsOf(access, plan) * CostOf(body_, access, warp);
  }

  // The warps that a team's members are in.
  static int64_t WarpsOf(Team team) {
    return std::clamp<int64_t>(team.size * team.spacing / kWarpThreads, 1, team.size);
  }

  // Staging tables costs a barrier. That pays only in a kernel that fills the GPU, and only if
  // their loads are a good part of its traffic.
  llvm::SmallVector<int64_t> TablesFor(const Arrangement& plan) const {
    constexpr int64_t kMostBytes = kBlockThreads / kWarpThreads * kSectorBytes;
    constexpr double kGoodPart = 1.0 / 12;
    constexpr size_t kMostTables = 32;
    if (is_alone_ || 2 * plan.blocks() < section_.target.parallelism() || !body_.lookups.empty()) {
      return {};
    }
    const WarpPoints warp = FirstWarpOf(plan);
    llvm::SmallSetVector<int64_t, 8> tables;
    double all = 0, spared = 0;
    for (const Access& access : accesses_) {
      const double cost = RowCostOf(access, plan, warp);
      all += cost;
      if (access.load == nullptr) continue;
      const Buffer& buffer = body_.buffers[access.load->number];
      if (buffer.written || body_.BytesOf(access.load->number) > kMostBytes) continue;
      tables.insert(access.load->number);
      spared += cost;
    }
    if (spared < kGoodPart * all || tables.size() > kMostTables) return {};
    return llvm::to_vector(tables);
  }

  // In the bytes that memory could move in the same time.
  double Cost(const Arrangement& plan) const {
    constexpr double kThreadInstructions = 20, kExchangeInstructions = 4;
    // As parts of a launch: a step, whose loads overlap those of the next, and an exchange.
    constexpr double kStepLatency = 1.0 / 16, kExchangeLatency = 1.0 / 64;
    const WarpPoints warp = FirstWarpOf(plan);
    const double steps = StepsOfAllPhases(plan);
    double bytes = 0;
    for (const Access& access : accesses_) bytes += RowCostOf(access, plan, warp);
    // Within a warp, by shuffles; between warps, each member reads what each of the others left.
    const int64_t warps = WarpsOf(plan.team);
    const double exchanges = std::log2(plan.team.size) + (warps > 1 ? warps : 0);
    const double instructions =
        kThreadInstructions + steps * plan.lanes * body_.nodes.size() +
        kExchangeInstructions * exchanges * reductions_ * plan.LanesAlong(/*is_reduced=*/false);
    const double block = bytes * kBlockThreads / kWarpThreads +
                         instructions * kBlockThreads / section_.target.ops_per_byte;
    // Sections of one launch run side by side, so each is charged only part of its latency.
    const double share = static_cast<double>(section_.parallelism) / section_.target.parallelism();
    return std::max(plan.blocks(), section_.parallelism) * block +
           std::sqrt(share) * (kStepLatency * steps + kExchangeLatency * exchanges) *
               section_.target.launch_bytes;
  }

  // In a resident loop one block takes the tasks in turn, from its first-level cache. Nothing else
  // runs while it waits.
  double CyclesAlone(const Arrangement& plan) const {
    constexpr double kTask = 200, kShuffle = 25, kBarrier = 40, kLoad = 40;
    // A short row is unrolled, so that its loads overlap.
    constexpr double kUnrolledSteps = 16, kLoadsInFlight = 4;
    const WarpPoints warp = FirstWarpOf(plan);
    const double steps = StepsOfAllPhases(plan);
    const int64_t busy_warps =
        CeilDiv(std::min(plan.rows * plan.team.size, kBlockThreads), kWarpThreads);
    double cache = 0;
    for (const Access& access : accesses_) {
      cache += RepeatsOf(access, plan) * CacheCyclesOf(body_, access, warp) * busy_warps;
    }
    const int64_t warps = WarpsOf(plan.team), results = reductions_ * plan.LanesAlong(false);
    const double shuffles = std::log2(plan.team.size / warps) * (kShuffle + results * busy_warps);
    const double exchanges = warps > 1 ? results * (2 * kBarrier + kLoad + warps * busy_warps) : 0;
    const double arithmetic = steps * plan.lanes * body_.nodes.size();
    const double loads = kLoad * steps / (steps <= kUnrolledSteps ? kLoadsInFlight : 1);
    return plan.blocks() * (kTask + cache + loads + arithmetic + shuffles + exchanges);
  }

  const Section& section_;
  const bool is_alone_ = section_.target.parallelism() == 1;
  const Body& body_;
  const Accesses accesses_;
  const Shape extents_;
  const int innermost_;
  const int64_t reductions_;
  int walks_ = 0;
  Arrangement best_;
  double least_ = HUGE_VAL;
};

}  // namespace

Arrangement Arrange(const Section& section) { return Search(section).Run(); }

}  // namespace argand::codegen::cuda
