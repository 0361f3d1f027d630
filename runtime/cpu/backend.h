// The CPU as a device.
#pragma once

#include "runtime/backend.h"

namespace argand::cpu {

// `threads` counts the caller's; 0 means all the cores that the process may use.
absl::StatusOr<std::shared_ptr<Backend>> OpenBackend(int threads,
                                                     const std::shared_ptr<Group>& group);

}  // namespace argand::cpu
