// Saves what the conformance tests run on CUDA as cases for argand-run; see docs/gpu-bundle.md.
#pragma once

#include "tests/conformance/runner.h"

namespace argand::conformance {

// Whether ARGAND_BUNDLE_DIR names a folder for the cases.
bool IsBundling();

// Behaves as `cuda`, and gives `interpreter` the same steps, whose results the cases expect. They
// are written when the test ends, if it passed.
std::unique_ptr<Runner> RecordForBundle(Artifact artifact, std::unique_ptr<Runner> cuda,
                                        std::unique_ptr<Runner> interpreter);

// A test's cases get the loosest tolerance that it compares with.
void NoteTolerance(double tolerance);

}  // namespace argand::conformance
