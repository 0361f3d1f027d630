// What argand-run --check-finite does after each step.
#pragma once

#include "runtime/artifact/schema_generated.h"
#include "runtime/group.h"
#include "runtime/step.h"

namespace argand::finite {

// Only results count: outputs, and the state that the step updates. A temporary may hold anything,
// as the logarithm in `where(x > 0, log(x), 0)` does. To explain a result that is not finite, the
// state is put back and the step runs again under a Search, with the same bits.
class Check {
 public:
  // `step` is of that entry point and over `state`, without a graph. All outlive the check.
  // `group` is null unless the step has several ranks, which then all check and all stop.
  Check(const schema::ProgramT& program, const schema::EntryT& entry, State& state, Step& step,
        Group* group)
      : program_(program), entry_(entry), state_(state), step_(step), group_(group) {}

  // Comes before the first replay.
  absl::Status Start();

  // Comes after each. Accepts finite numbers, and a -inf that was given as such, as a mask's is.
  absl::Status AfterReplay();

 private:
  absl::StatusOr<NamedArrays> ReadUpdatedState() const;
  absl::StatusOr<bool> Anywhere(bool holds) const;

  const schema::ProgramT& program_;
  const schema::EntryT& entry_;
  State& state_;
  Step& step_;
  Group* group_;
  NamedArrays state_before_;
};

}  // namespace argand::finite
