// What argand-run --cores measures.
#pragma once

#include <array>
#include <string>

#include "runtime/artifact/scaling.h"
#include "runtime/step.h"

namespace argand {

// Times each task of a CPU's step on one thread. Steps take turns to run as one core would, and as
// each of many would.
class TaskProfile {
 public:
  // The entry point outlives the profile.
  TaskProfile(const schema::EntryT& entry, int cores) : entry_(entry), cores_(cores) {}

  // The step was created without a graph.
  absl::Status Replay(Step& step);

  // The estimate, and the kernels that would leave the most cores idle.
  std::string Table() const;

 private:
  const schema::EntryT& entry_;
  const int cores_;
  int64_t steps_ = 0;
  // Of each task, alone and shared. What else the machine does can only add to a time.
  std::array<TaskTimes, 2> least_;
};

}  // namespace argand
