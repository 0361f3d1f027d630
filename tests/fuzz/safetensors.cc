// The input is a header, a line feed and the data, so that a header may change its length. The
// tensors then go the way of a checkpoint's.
#include "runtime/data/safetensors.h"

#include "runtime/checkpoint.h"
#include "tests/fuzz/target.h"

namespace argand {

bool Fuzz(std::string_view input) {
  ParseSafetensors(input).IgnoreError();

  const uint64_t length = std::min(input.find('\n'), input.size());
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.append(input).erase(sizeof length + length, 1);
  const absl::StatusOr<NamedArrays> arrays = ParseSafetensors(file);
  if (!arrays.ok()) return false;

  Require(ParseSafetensors(SerialiseSafetensors(*arrays).value()).value() == *arrays,
          "tensors come back from a file as they were");
  for (const auto& [name, array] : *arrays) {
    for (const DType dtype : kAllDTypes) {
      const absl::StatusOr<Array> converted = ConvertStored(array, dtype);
      Require(!converted.ok() || !IsComplex(array.dtype()) || IsComplex(dtype),
              "no imaginary part is dropped");
    }
  }
  return true;
}

}  // namespace argand
