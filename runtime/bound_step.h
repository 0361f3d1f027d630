// A step in the middle of a replay, for tools that measure or examine its nodes one by one.
// Not part of the public interface.
#pragma once

#include "absl/functional/function_ref.h"

#include "runtime/artifact/schema_generated.h"
#include "runtime/backend.h"
#include "runtime/step.h"

namespace argand {

struct BoundStep {
  // As Step::Replay, but it is up to `launch` to run the nodes. It must not call the step or its
  // state, whose lock is held. The step must have been created without a graph.
  static absl::Status Replay(Step& step, absl::FunctionRef<absl::Status(const BoundStep&)> launch);

  Backend& backend;
  Executable& executable;
  absl::FunctionRef<void*(const schema::Operand&)> address_of;
};

}  // namespace argand
