#include "runtime/artifact/verify_convolution.h"

#include <algorithm>

#include "support/array.h"
#include "support/status.h"

namespace argand {
namespace {

bool AreInts(const Shape& numbers, size_t count, int64_t least) {
  return numbers.size() == count &&
         std::ranges::all_of(numbers, [&](int64_t n) { return least <= n && n <= INT32_MAX; });
}

bool ShapesAgree(const schema::ConvolutionT& c) {
  const size_t rank = c.strides.size();
  if (rank < 1 || rank > 3 || !AreInts(c.strides, rank, 1) || !AreInts(c.padding, rank, 0) ||
      !AreInts(c.dilations, rank, 1) || !AreInts({c.groups}, 1, 1) ||
      !AreInts(c.input, rank + 2, 1) || !AreInts(c.weight, rank + 2, 1)) {
    return false;
  }
  Shape output = {c.input[0], c.weight[0]};
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t room =
        c.input[axis + 2] + 2 * c.padding[axis] - c.dilations[axis] * (c.weight[axis + 2] - 1) - 1;
    if (room < 0) return false;
    output.push_back(room / c.strides[axis] + 1);
  }
  return c.output == output && c.input[1] == c.weight[1] * c.groups && c.weight[0] % c.groups == 0;
}

}  // namespace

absl::Status VerifyConvolution(const schema::ConvolutionT& c,
                               std::span<const schema::Operand> operands) {
  using enum schema::ConvolutionRole;
  const auto dtype = static_cast<DType>(c.dtype);
  if (c.dtype > schema::DType::MAX || !IsFloat(dtype) || c.role > MAX) {
    return InvalidArgument("a convolution needs a real float dtype and a known role");
  }
  if (c.direct && c.direct->operand_table) {
    return InvalidArgument("a direct convolution takes no operand table");
  }
  if (!ShapesAgree(c)) return InvalidArgument("a convolution's shapes and options do not agree");
  const std::array tensors = {std::pair(Input, &c.input), std::pair(Weight, &c.weight),
                              std::pair(Output, &c.output)};
  if (operands.size() != tensors.size())
    return InvalidArgument("a convolution needs three operands");
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto [role, shape] = tensors[i];
    if (CheckedByteSize(dtype, *shape).value_or(INT64_MAX) > operands[i].bytes() ||
        operands[i].offset() % ByteSize(dtype) != 0 || operands[i].written() != (role == c.role)) {
      return InvalidArgument("operand ", i, " of a convolution must hold an aligned ",
                             TypeName(dtype, *shape), ", and be ",
                             role == c.role ? "written" : "only read");
    }
  }
  return absl::OkStatus();
}

}  // namespace argand
