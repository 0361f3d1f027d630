// Whether a check fits in the machine's memory, from the types alone.
#pragma once

#include "argand/gradcheck/function.h"

namespace argand::gradcheck {

// Fails with kResourceExhausted, and names the largest tensor.
absl::Status CheckFitsInMemory(const Function& function, const Function& derivative);

}  // namespace argand::gradcheck
