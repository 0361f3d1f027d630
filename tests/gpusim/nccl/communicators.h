// What an ncclComm_t stands for.
#pragma once

#include <nccl.h>

#include <memory>
#include <set>
#include <string>
#include <thread>

#include "tests/gpusim/driver/library.h"
#include "tests/gpusim/nccl/board.h"

namespace argand::gpusim::nccl {

struct Communicator {
  library::Owner owner;
  std::unique_ptr<Board> board;
  std::set<std::string> warm;
  bool aborted = false;
  // Runs queued work that a peer waits for, as a GPU would while its host does something else.
  std::jthread engine;
};

// The body of an exported function, under the driver's lock.
ncclResult_t Call(const char* name, const std::function<void()>& body);

const std::shared_ptr<Communicator>& Find(ncclComm_t handle);

}  // namespace argand::gpusim::nccl
