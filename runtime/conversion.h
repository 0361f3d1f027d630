// Takes a caller's values in any dtype, by the rules for those in files.
#pragma once

#include <span>
#include <string>

#include "runtime/state.h"

namespace argand {

// The error lists the names that there are.
absl::StatusOr<BufferSignature> FindBuffer(std::span<const BufferSignature> buffers,
                                           BufferRole role, const std::string& name);

// `value` in the buffer's dtype. Errors name the buffer.
absl::StatusOr<Array> ConvertFor(const BufferSignature& buffer, Array value);

// As State::WriteAll, after converting each value.
absl::Status WriteConverted(State& state, NamedArrays values);

// As argand-run's --state: the safetensors file may leave buffers out, but may have no others.
absl::Status LoadSomeState(State& state, const std::string& path);

}  // namespace argand
