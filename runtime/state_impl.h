// The inside of a State, which steps share. Not part of the public interface.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/backend.h"
#include "runtime/buffer.h"
#include "runtime/fault_log.h"
#include "runtime/shared_arena.h"
#include "runtime/state.h"

namespace argand {

// Such state is each process's own: it is neither saved nor sent to other ranks.
inline bool IsTransient(const std::string& name) { return name.starts_with("transient."); }

struct State::Impl {
  absl::Status Add(const Artifact& artifact);
  absl::StatusOr<Buffer*> Find(const std::string& name);
  absl::Status Synchronize();
  absl::Status Replicate();

  std::shared_ptr<Backend> backend;
  std::map<std::string, Buffer> buffers;
  // Changes whenever a buffer may have moved, so that a replay need not look at each.
  uint64_t binding_version = 0;
  bool is_replicated = false;
  // Of the steps with collectives, and of the others. A fault of one rank's own must not keep it
  // from an update that the other ranks make.
  std::shared_ptr<FaultLog> collective_faults, local_faults;
  std::shared_ptr<SharedArena> arena;
};

}  // namespace argand
