// The times of each kernel, for argand-run --profile.
#pragma once

#include <chrono>
#include <deque>

#include "runtime/artifact/schema_generated.h"
#include "runtime/step.h"

namespace argand {

class Profile {
 public:
  // Both outlive the profile.
  Profile(const schema::ProgramT& program, const schema::EntryT& entry)
      : program_(program), entry_(entry), totals_(entry.nodes.size()) {}

  // Replays a step of that entry point, which was created without a graph, and times each node.
  absl::Status Replay(Step& step);

  // A row for each kernel, the slowest first.
  std::string Table() const;

  // The latest steps, in the JSON of Chrome's trace events.
  std::string Trace(const std::string& device) const;

 private:
  using Clock = std::chrono::steady_clock;

  // In seconds: since the profile began, and from there to each node's end.
  struct Timing {
    double start;
    std::vector<double> ends;
  };

  const schema::ProgramT& program_;
  const schema::EntryT& entry_;
  Clock::time_point origin_ = Clock::now();
  int64_t steps_ = 0;
  // The first step touches memory and loads code, so it counts only while it is the only one.
  std::vector<double> totals_;
  std::deque<Timing> latest_;
};

}  // namespace argand
