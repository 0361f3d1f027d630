// Seeded random programs whose results every correct back end reproduces closely.
#pragma once

#include <map>

#include "argand/argand.h"

namespace argand::conformance {

// An element may be off by `relative` times the tensor's largest, or times `floor` if that is more.
struct Tolerance {
  double relative = 0;
  double floor = 1;
};

struct RandomGraph {
  Program program;
  NamedArrays inputs;
  // For the outputs and the assigned states. Any other state must keep its value.
  std::map<std::string, Tolerance> tolerances;
};

RandomGraph GenerateGraph(uint64_t seed);

}  // namespace argand::conformance
