// An estimate of how far more cores could speed up a CPU's plan, from the times of its tasks.
//
// It follows the plan's edges and tasks, and knows nothing of memory's bandwidth or of what it
// costs to hand a task to another core.
#pragma once

#include <string>
#include <vector>

#include "runtime/artifact/schema_generated.h"

namespace argand {

// The machine that reports speak of.
inline constexpr int kManyCores = 32;

// For each node, the time of each of its tasks, in any one unit.
using TaskTimes = std::vector<std::vector<double>>;

struct Scaling {
  int cores = 1;
  // The share of the work that lies on its longest path, which no number of cores would shorten.
  double serial_fraction = 1;
  double speedup = 1;
};

// `entry` is that of an opened artifact. On many cores a task may take longer than `alone`, since
// each core first packs its own copy of an operand.
Scaling EstimateScaling(const schema::EntryT& entry, const TaskTimes& alone,
                        const TaskTimes& shared, int cores);

// From the cycles that the compiler has counted. A call, or a branch, is one task.
Scaling EstimateScaling(const schema::EntryT& entry, int cores);

// As in "an estimate from counted work: 1.2% is serial, and the plan allows 24.0x on 32 cores".
std::string Describe(const Scaling& scaling, const char* basis = "counted work");

}  // namespace argand
