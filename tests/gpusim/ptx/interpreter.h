#pragma once

#include <random>

#include "tests/gpusim/ptx/warp.h"

namespace argand::gpusim {

// Runs a kernel to its end, with its blocks, and the warps of each, in a random order.
Traffic RunKernel(const Program& program, const Launch& launch, Accessor& global,
                  std::mt19937_64& random);

}  // namespace argand::gpusim
