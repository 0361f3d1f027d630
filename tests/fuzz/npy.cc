#include "runtime/data/npy.h"

#include "tests/fuzz/target.h"

namespace argand {

bool Fuzz(std::string_view input) {
  const absl::StatusOr<Array> array = ParseNpy(input);
  if (!array.ok()) return false;
  Require(array->bytes().size() <= 4 * input.size(), "an array is little larger than its file");
  Require(absl::IsDataLoss(ParseNpy(input.substr(0, input.size() - 1)).status()),
          "a part of a good file is damaged");
  return true;
}

}  // namespace argand
