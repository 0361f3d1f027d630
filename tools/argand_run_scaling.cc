#include "tools/argand_run_scaling.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"

#include "runtime/bound_step.h"
#include "support/status.h"

namespace argand {

absl::Status TaskProfile::Replay(Step& step) {
  const bool is_shared = steps_ % 2 == 1;
  TaskTimes times;
  ARGAND_RETURN_IF_ERROR(BoundStep::Replay(step, [&](const BoundStep& bound) -> absl::Status {
    ARGAND_ASSIGN_OR_RETURN(times, bound.executable.TimeTasks(is_shared ? cores_ : 1));
    return absl::OkStatus();
  }));
  TaskTimes& least = least_[is_shared];
  for (size_t node = 0; node < least.size(); ++node) {
    std::ranges::transform(times[node], least[node], times[node].begin(), std::ranges::min);
  }
  least = std::move(times);
  ++steps_;
  return absl::OkStatus();
}

std::string TaskProfile::Table() const {
  constexpr size_t kRows = 8;
  if (steps_ < 2) return "an estimate for more cores needs two steps\n";
  const auto& [alone, shared] = least_;
  const auto work = [&](size_t node) {
    return std::reduce(alone[node].begin(), alone[node].end());
  };
  const auto idle = [&](size_t node) {
    const size_t rounds = (shared[node].size() - 1) / cores_ + 1;
    const double mean = std::reduce(shared[node].begin(), shared[node].end()) / shared[node].size();
    return std::max(rounds * mean, std::ranges::max(shared[node])) - work(node) / cores_;
  };
  std::vector<size_t> order(alone.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t node) { return std::pair(-idle(node), node); });
  order.resize(std::min(order.size(), kRows));

  std::string text =
      absl::StrFormat("%10s %10s %6s%4s  kernel\n", "idle, us", "work, us", "tasks", "#");
  for (const size_t node : order) {
    absl::StrAppendFormat(&text, "%10.1f %10.1f %6d%4d  %s\n", 1e6 * idle(node), 1e6 * work(node),
                          alone[node].size(), node, entry_.nodes[node]->name);
  }
  return text + Describe(EstimateScaling(entry_, alone, shared, cores_), "its tasks' times") + '\n';
}

}  // namespace argand
