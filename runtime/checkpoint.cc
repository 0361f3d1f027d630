#include "runtime/checkpoint.h"

#include <cmath>

#include "runtime/data/safetensors.h"
#include "runtime/state_impl.h"
#include "support/status.h"

namespace argand {
namespace {

std::vector<BufferSignature> LastingBuffers(const State& state) {
  std::vector<BufferSignature> buffers = state.buffers();
  std::erase_if(buffers, [](const BufferSignature& b) { return IsTransient(b.name); });
  return buffers;
}

}  // namespace

absl::Status SaveCheckpoint(const State& state, const std::string& path) {
  NamedArrays values;
  for (const BufferSignature& buffer : LastingBuffers(state)) {
    ARGAND_ASSIGN_OR_RETURN(values[buffer.name], state.Read(buffer.name));
  }
  return WriteSafetensors(path, values);
}

absl::StatusOr<NamedArrays> ReadCheckpoint(const State& state, const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(NamedArrays stored, ReadSafetensors(path));
  NamedArrays values;
  for (const BufferSignature& buffer : LastingBuffers(state)) {
    const std::string where = absl::StrCat(path, ": tensor '", buffer.name, "'");
    const auto found = stored.extract(buffer.name);
    if (!found) return InvalidArgument(where, " is missing");
    if (found.mapped().shape() != buffer.shape) {
      return InvalidArgument(where, " is ", found.mapped().type_name(), ", but the state is ",
                             buffer.type_name());
    }
    absl::StatusOr<Array> value = ConvertStored(found.mapped(), buffer.dtype);
    ARGAND_RETURN_IF_ERROR(WithContext(value.status(), where));
    values[buffer.name] = *std::move(value);
  }
  return values;
}

absl::Status LoadCheckpoint(State& state, const std::string& path) {
  ARGAND_ASSIGN_OR_RETURN(const NamedArrays values, ReadCheckpoint(state, path));
  return state.WriteAll(values);
}

absl::StatusOr<Array> ConvertStored(const Array& stored, DType dtype) {
  if (!IsFloat(stored.dtype()) || !IsInteger(dtype)) return stored.ConvertTo(dtype);
  Array whole(DType::kI64, stored.shape());
  for (int64_t i = 0; i < stored.size(); ++i) {
    const double value = stored.at(i).real();
    if (value != std::trunc(value) || std::abs(value) >= 0x1p63) {
      return InvalidArgument(value, " is no ", NameOf(dtype));
    }
    whole.values<int64_t>()[i] = static_cast<int64_t>(value);
  }
  return whole.ConvertTo(dtype);
}

}  // namespace argand
