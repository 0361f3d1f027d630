// What FlatBuffers' own verifier lets through, but unpacking cannot bear.
#pragma once

#include "runtime/artifact/schema_generated.h"

namespace argand {

// Whether each vector is aligned for its elements, and all vectors and strings together take no
// more than `body_bytes`. Tables may share one in a file, but each gets a copy when unpacked, so a
// small file could ask for any amount of memory. `program` must have passed that verifier.
bool HasPlainLayout(const schema::Program& program, size_t body_bytes);

}  // namespace argand
