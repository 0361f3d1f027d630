#include "runtime/conversion.h"

#include "runtime/buffer.h"
#include "runtime/checkpoint.h"
#include "runtime/data/safetensors.h"
#include "support/status.h"

namespace argand {

absl::StatusOr<BufferSignature> FindBuffer(std::span<const BufferSignature> buffers,
                                           BufferRole role, const std::string& name) {
  std::vector<std::string> known;
  for (const BufferSignature& buffer : buffers) {
    if (buffer.role != role) continue;
    if (buffer.name == name) return buffer;
    known.push_back(buffer.name);
  }
  return NoSuchBuffer(role, name, std::move(known));
}

absl::StatusOr<Array> ConvertFor(const BufferSignature& buffer, Array value) {
  if (value.dtype() == buffer.dtype) return value;
  absl::StatusOr<Array> converted = ConvertStored(value, buffer.dtype);
  if (converted.ok()) return converted;
  return WithContext(converted.status(), absl::StrCat(NameOf(buffer.role), " '", buffer.name, "'"));
}

absl::Status WriteConverted(State& state, NamedArrays values) {
  for (const BufferSignature& buffer : state.buffers()) {
    if (const auto found = values.find(buffer.name); found != values.end()) {
      ARGAND_ASSIGN_OR_RETURN(found->second, ConvertFor(buffer, std::move(found->second)));
    }
  }
  return state.WriteAll(values);
}

absl::Status LoadSomeState(State& state, const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(NamedArrays values, ReadSafetensors(path));
  return WithContext(WriteConverted(state, std::move(values)), path);
}

}  // namespace argand
