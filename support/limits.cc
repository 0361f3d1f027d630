#include "support/limits.h"

#include <algorithm>

#include "support/status.h"

namespace argand {

absl::Status CheckTensorLimits(DType dtype, std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxRank) {
    return InvalidArgument(NameOf(dtype), "[...] has ", shape.size(), " axes, but the limit is ",
                           kMaxRank);
  }
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    return InvalidArgument(TypeName(dtype, shape), " has a negative size");
  }
  // An empty tensor is held to its other sizes, which its reductions and strides have.
  int64_t room = kMaxTensorBytes / ByteSize(dtype);
  for (const int64_t size : shape) room /= std::max<int64_t>(size, 1);
  if (room > 0) return absl::OkStatus();
  return InvalidArgument(TypeName(dtype, shape), " is too large: the limit is ",
                         kMaxTensorBytes >> 40, " TiB for a tensor");
}

}  // namespace argand
