// Build, compile and run in one process. Link `argand`.
#pragma once

#include "argand/gradcheck.h"
#include "argand/runtime.h"
#include "argand/trainer.h"
#include "codegen/compile_options.h"
#include "frontend/frontend.h"

namespace argand {

// What cannot be compiled is an error that names the operation and the user's line.
absl::StatusOr<Artifact> Compile(const Program& program, const CompileOptions& options = {});

}  // namespace argand
