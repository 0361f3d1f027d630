// The inside of a State, which steps share. Not part of the public interface.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/backend.h"
#include "runtime/buffer.h"
#include "runtime/state.h"

namespace argand {

// Such state is each process's own: it is neither saved nor sent to other ranks.
inline bool IsTransient(const std::string& name) { return name.starts_with("transient."); }

// A step's fault flag. The state keeps it until it has been read, so a fault outlives its step.
struct FaultWatch {
  Artifact artifact;
  size_t entry;
  Memory flag;
  // Whether it is in State::Impl::unread_faults.
  bool unread = false;
};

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
  std::vector<std::shared_ptr<FaultWatch>> unread_faults;
};

}  // namespace argand
