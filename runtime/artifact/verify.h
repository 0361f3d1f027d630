// The rules of schema.fbs that FlatBuffers cannot check.
#pragma once

#include <cstdint>

#include "absl/status/status.h"

#include "runtime/artifact/schema_generated.h"

namespace argand {

// The contents of schema::Space::Fault.
struct FaultFlag {
  int64_t site_plus_one = 0;
  int64_t value = 0;
};

// The contents of schema::Space::World.
struct World {
  int64_t rank = 0;
  int64_t size = 1;
};

inline bool IsWritable(const schema::NamedBufferT& buffer) {
  return buffer.role == schema::Role::State ? buffer.updated : buffer.role == schema::Role::Output;
}

// After this the runtime may index, allocate and call libraries by any number in `program`.
absl::Status Verify(const schema::ProgramT& program);

}  // namespace argand
