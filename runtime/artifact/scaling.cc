#include "runtime/artifact/scaling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "absl/strings/str_format.h"

#include "runtime/artifact/nodes.h"

namespace argand {
namespace {

template <typename T>
using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

double Total(const TaskTimes& times) {
  double total = 0;
  for (const auto& tasks : times) total = std::accumulate(tasks.begin(), tasks.end(), total);
  return total;
}

double LongestPath(const schema::EntryT& entry, const TaskTimes& times) {
  std::vector<double> ends(times.size());
  double longest = 0;
  for (size_t node = 0; node < times.size(); ++node) {
    for (uint32_t earlier : entry.nodes[node]->after)
      ends[node] = std::max(ends[node], ends[earlier]);
    if (!times[node].empty()) ends[node] += std::ranges::max(times[node]);
    longest = std::max(longest, ends[node]);
  }
  return longest;
}

// As the runtime does, each free core takes a task of the node that was ready first.
double TimeOnCores(const schema::EntryT& entry, const TaskTimes& times, int cores) {
  std::vector<std::vector<size_t>> successors(times.size());
  std::vector<size_t> waiting(times.size());
  std::vector<double> starts(times.size());
  LeastFirst<std::pair<double, size_t>> ready;
  for (size_t node = 0; node < times.size(); ++node) {
    for (uint32_t earlier : entry.nodes[node]->after) successors[earlier].push_back(node);
    waiting[node] = entry.nodes[node]->after.size();
    if (waiting[node] == 0) ready.emplace(0, node);
  }
  LeastFirst<double> free_from({}, std::vector<double>(cores));
  double last = 0;
  while (!ready.empty()) {
    const auto [start, node] = ready.top();
    ready.pop();
    double end = start;
    for (const double task : times[node]) {
      const double done = std::max(free_from.top(), start) + task;
      free_from.pop();
      free_from.push(done);
      end = std::max(end, done);
    }
    last = std::max(last, end);
    for (const size_t next : successors[node]) {
      starts[next] = std::max(starts[next], end);
      if (--waiting[next] == 0) ready.emplace(starts[next], next);
    }
  }
  return last;
}

std::vector<double> CountedTimes(const schema::NodeT& node, int cores) {
  double cycles = 0;
  ForEachNode(node, [&](const schema::NodeT& part) {
    if (std::isfinite(part.cycles) && part.cycles > 0) cycles += part.cycles;
  });
  // Finer tasks would hardly change the estimate.
  const schema::CpuKernelT* kernel = node.work.AsCpuKernel();
  const int64_t tasks = std::clamp<int64_t>(kernel ? kernel->tasks : 1, 1, int64_t{8} * cores);
  return std::vector<double>(tasks, cycles / static_cast<double>(tasks));
}

}  // namespace

Scaling EstimateScaling(const schema::EntryT& entry, const TaskTimes& alone,
                        const TaskTimes& shared, int cores) {
  const double work = Total(alone), time = TimeOnCores(entry, shared, cores);
  if (work <= 0 || time <= 0) return {.cores = cores};
  return {cores, LongestPath(entry, alone) / work, std::min<double>(work / time, cores)};
}

Scaling EstimateScaling(const schema::EntryT& entry, int cores) {
  TaskTimes times;
  for (const auto& node : entry.nodes) times.push_back(CountedTimes(*node, cores));
  return EstimateScaling(entry, times, times, cores);
}

std::string Describe(const Scaling& scaling, const char* basis) {
  return absl::StrFormat(
      "an estimate from %s: %.1f%% is serial, and the plan allows %.1fx on %d cores", basis,
      100 * scaling.serial_fraction, scaling.speedup, scaling.cores);
}

}  // namespace argand
