// The input is a file of IR. It goes through Argand's checks, not through MLIR's parser.
#include "tools/ir_text.h"

#include "tests/fuzz/target.h"

namespace argand {

bool Fuzz(std::string_view input) {
  const absl::StatusOr<std::string> text = CheckedIrText("input", std::string(input));
  Require(!text.ok() || input.ends_with(*text), "at most a beginning is removed");
  return text.ok();
}

}  // namespace argand
