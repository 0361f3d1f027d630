// Runs a list of nodes that may hold Conditionals.
#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/status.h"

#include "runtime/artifact/nodes.h"
#include "runtime/cpu/schedule.h"

namespace argand::cpu {

// The pool serves one schedule at a time. So the nodes between two Conditionals form a schedule,
// and the calling thread takes these parts in turn, and tests the flags. A body is a sequence too.
class Sequence {
 public:
  struct Options {
    // As for a Schedule.
    ThreadPool& pool;
    std::byte* scratch;
    int64_t scratch_stride;
    // Once this is set, flags may be rubbish, so no further body runs.
    const absl::Status& failure;
    // Without it, each node is a part of its own.
    bool use_graph;
  };

  // Takes a kernel off the front of `kernels` for each of AllNodes(nodes), and orders them as the
  // nodes say. A Conditional's only gives its operand.
  Sequence(const Options& options, const NodeList& nodes, std::span<const Kernel>& kernels);

  void Run();

  size_t size() const { return parts_.size(); }
  void RunPart(size_t part);
  // Runs it as Schedule::TimeTasks does. A Conditional is one task.
  std::vector<double> TimeTasks(size_t part, int threads);

 private:
  struct Conditional {
    const schema::ConditionalT* test;
    void* const* flag;
    std::unique_ptr<Sequence> body;
  };

  const absl::Status& failure_;
  std::vector<std::variant<std::unique_ptr<Schedule>, Conditional>> parts_;
};

}  // namespace argand::cpu
