#pragma once

#include <map>
#include <string>

#include "tests/gpusim/ptx/program.h"

namespace argand::gpusim {

// If GPUSIM_PTXAS names a ptxas, assembles `text` for sm_80 and sm_90, as far as its target allows,
// and refuses it if ptxas does. Returns the most registers that each kernel took.
std::map<std::string, int> CheckWithPtxas(const std::string& text, const Program& program);

}  // namespace argand::gpusim
