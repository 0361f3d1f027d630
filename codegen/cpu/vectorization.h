// Which axis of a loop nest a CPU's vectors run along, and how wide they are.
#pragma once

#include "codegen/body.h"
#include "passes/machine.h"

namespace argand::codegen::cpu {

struct Vectorization {
  // -1, with one lane, where scalars are best.
  int axis = -1;
  int64_t lanes = 1;
  // The estimated cycles for the whole nest on one core.
  double cycles = 0;
};

Vectorization ChooseVectorization(const Body& body, const passes::Machine& machine);

}  // namespace argand::codegen::cpu
