// What an ncclComm_t stands for.
#pragma once

#include <nccl.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/gpusim/driver/library.h"
#include "tests/gpusim/nccl/board.h"

namespace argand::gpusim::nccl {

// An aborted kernel stops waiting, and goes on to send what it has. Its peers may then see:
enum class Leak {
  kNothing,     // No more data, and an asynchronous error.
  kFirstPiece,  // Its first bytes, then rubbish, and no error.
  kStale,       // The result that the buffers hold from the last such call, and no error.
};

struct Communicator {
  library::Owner owner;
  std::unique_ptr<Board> board;
  std::set<std::string> warm;
  bool aborted = false;
  Leak leak = Leak::kNothing;
  // Only for Leak::kStale.
  std::map<std::string, std::vector<std::byte>> last_results;
  // Runs queued work that a peer waits for, as a GPU would while its host does something else.
  std::jthread engine;
};

// The body of an exported function, under the driver's lock.
ncclResult_t Call(const char* name, const std::function<void()>& body);

const std::shared_ptr<Communicator>& Find(ncclComm_t handle);

// Comes before a collective's Call, since it may block.
void ConnectPeers(ncclComm_t handle);

}  // namespace argand::gpusim::nccl
