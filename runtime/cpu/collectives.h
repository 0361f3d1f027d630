// An entry point's collectives as nodes of a CPU's schedule. The thread that finishes a bucket
// takes it to the group, and the others go on with the backward pass.
#pragma once

#include <deque>

#include "runtime/artifact/schema_generated.h"
#include "runtime/cpu/schedule.h"
#include "runtime/group.h"

namespace argand::cpu {

class Collectives {
 public:
  // Without a group there is nothing to do, as they all work in place.
  explicit Collectives(Group* group) : group_(group) {}

  // Gives the kernel the node's collective to run. The node must outlive this.
  void Assign(const schema::NodeT& node, Kernel& kernel);
  // Makes the kernel do nothing after a failure, which must not leave half a step in the state.
  void Guard(Kernel& kernel);

  // Not while the schedule runs.
  const absl::Status& failure() const { return failure_; }

 private:
  // What a kernel is given in the place of its operands.
  struct Call {
    Collectives* owner;
    Kernel kernel;
    const schema::NodeT* node;
    void* self = nullptr;
  };

  void Wrap(Kernel& kernel, const schema::NodeT* node);
  static void Run(void* const* operands, int64_t begin, int64_t end, void* scratch);

  Group* group_;
  std::deque<Call> calls_;
  // The collectives form a chain, and all precede the guarded kernel, so this needs no lock.
  absl::Status failure_;
};

}  // namespace argand::cpu
