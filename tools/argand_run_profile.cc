#include "tools/argand_run_profile.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

#include "runtime/bound_step.h"
#include "tools/argand_run_report.h"

namespace argand {
namespace {

constexpr size_t kTracedSteps = 100;

// A viewer drops a slice that overlaps its neighbour, as rounding could make it do. These times
// are multiples of 1/8 µs, which add exactly both in binary and in nanoseconds.
double Microseconds(double seconds) { return std::round(seconds * 8e6) / 8; }

}  // namespace

absl::Status Profile::Replay(Step& step) {
  Timing timing;
  ARGAND_RETURN_IF_ERROR(BoundStep::Replay(step, [&](const BoundStep& bound) -> absl::Status {
    timing.start = std::chrono::duration<double>(Clock::now() - origin_).count();
    ARGAND_ASSIGN_OR_RETURN(timing.ends, bound.executable.LaunchTimed());
    return absl::OkStatus();
  }));
  if (++steps_ == 2) std::ranges::fill(totals_, 0);
  for (size_t node = 0; node < totals_.size(); ++node) {
    totals_[node] += timing.ends[node] - (node == 0 ? 0 : timing.ends[node - 1]);
  }
  if (latest_.size() == kTracedSteps) latest_.pop_front();
  latest_.push_back(std::move(timing));
  return absl::OkStatus();
}

std::string Profile::Table() const {
  const int64_t counted = std::max<int64_t>(steps_ - 1, 1);
  const double total = std::accumulate(totals_.begin(), totals_.end(), 0.0);
  std::vector<size_t> order(totals_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t node) { return std::pair(-totals_[node], node); });

  std::string text = absl::StrFormat("%10s %6s%s", "time, us", "share", KernelHeading());
  for (const size_t node : order) {
    text += total == 0 ? absl::StrFormat("%10s %6s", "-", "-")
                       : absl::StrFormat("%10.1f %5.1f%%", 1e6 * totals_[node] / counted,
                                         100 * totals_[node] / total);
    text += KernelRow(program_, entry_, node);
  }
  if (total == 0) return text + (steps_ == 0 ? "no step ran\n" : "the device gave no times\n");
  return text + absl::StrFormat("%10.1f us a step, with one kernel at a time, in %s\n",
                                1e6 * total / counted,
                                steps_ <= 2 ? absl::StrCat("step ", steps_)
                                            : absl::StrCat("the mean of steps 2 to ", steps_));
}

std::string Profile::Trace(const std::string& device) const {
  using Json = nlohmann::json;
  Json events = Json::array();
  events.push_back(
      {{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", device}}}});
  const auto add = [&](const std::string& name, const char* category, double begin, double end,
                       const Json& arguments) {
    events.push_back({{"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"name", name},
                      {"cat", category},
                      {"ts", Microseconds(begin)},
                      {"dur", Microseconds(end) - Microseconds(begin)},
                      {"args", arguments}});
  };
  for (int64_t number = steps_ - std::ssize(latest_); const auto& [start, ends] : latest_) {
    add(entry_.name, "step", start, start + (ends.empty() ? 0 : ends.back()), {{"step", ++number}});
    for (size_t i = 0; i < ends.size(); ++i) {
      const schema::NodeT& node = *entry_.nodes[i];
      add(node.name, "kernel", start + (i == 0 ? 0 : ends[i - 1]), start + ends[i],
          {{"node", i},
           {"bytes", BytesTouchedBy(node)},
           {"source", LinesOf(program_, node, SIZE_MAX)}});
    }
  }
  const Json trace = {{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}};
  // A user's file name need not be UTF-8.
  return trace.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace argand
