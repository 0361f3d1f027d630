// How far each element of a GPU's results may lie from the interpreter's.
#pragma once

#include "tests/conformance/runner.h"

namespace argand::conformance {

// `replay` gives results like `expected`, from the stand-in driver.
//
// Generated kernels round on a GPU as they do on the stand-in. NVIDIA's libraries do not, so where
// there are any, the replay is repeated with their results moved by rounding errors. An element's
// tolerance is a few times the furthest that any replay puts it from its expected value.
absl::StatusOr<NamedArrays> MeasureTolerances(
    const NamedArrays& expected, bool calls_libraries,
    const std::function<absl::StatusOr<NamedArrays>()>& replay);

}  // namespace argand::conformance
