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

absl::StatusOr<Array> ConvertWholeNumbers(const Array& floats, DType dtype) {
  Array whole(DType::kI64, floats.shape());
  const std::span<int64_t> values = whole.values<int64_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = floats.at(i).real();
    if (value != std::trunc(value) || std::abs(value) >= 0x1p63) {
      return InvalidArgument(value, " is no ", NameOf(dtype));
    }
    values[i] = static_cast<int64_t>(value);
  }
  return whole.ConvertTo(dtype);
}

template <typename T>
int InfiniteParts(T value) {
  if constexpr (IsComplex(DTypeOf<T>())) {
    return std::isinf(value.real()) + std::isinf(value.imag());
  } else {
    return std::isinf(static_cast<double>(value));
  }
}

absl::Status CheckNoOverflow(const Array& stored, const Array& converted) {
  return VisitDType(converted.dtype(), [&]<typename T>(T) {
    const std::span<const T> values = converted.values<T>();
    for (size_t i = 0; i < values.size(); ++i) {
      const int infinite = InfiniteParts(values[i]);
      if (infinite > 0 && infinite > InfiniteParts(stored.at(i))) {
        return InvalidArgument("element ", i, " is too large for ", NameOf(converted.dtype()));
      }
    }
    return absl::OkStatus();
  });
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
  if (IsFloat(stored.dtype()) && !IsInexact(dtype)) return ConvertWholeNumbers(stored, dtype);
  ARGAND_ASSIGN_OR_RETURN(Array converted, stored.ConvertTo(dtype));
  ARGAND_RETURN_IF_ERROR(CheckNoOverflow(stored, converted));
  return converted;
}

}  // namespace argand
