#pragma once

#include "absl/status/status.h"

#include "runtime/artifact/schema_generated.h"

namespace argand {

// Checks what tells tools about the nodes: each position lies in its list, each type is possible,
// and each tensor fits its place. The shapes of ops may still not agree. The buffers must be valid.
absl::Status VerifyFormulas(const schema::ProgramT& program);

}  // namespace argand
