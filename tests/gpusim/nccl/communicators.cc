// Making communicators, watching them and ending them.
#include "tests/gpusim/nccl/communicators.h"

#include <chrono>
#include <cstdlib>
#include <string_view>

#include "tests/gpusim/core/machine.h"
#include "tests/gpusim/driver/registry.h"

namespace argand::gpusim::nccl {
namespace {

using Presence = Board::Presence;

constexpr std::chrono::microseconds kNap{250};
constexpr std::chrono::seconds kPatience{60};

auto& Communicators() {
  static auto& registry =
      *new library::Registry<ncclComm_t, std::shared_ptr<Communicator>, ncclInvalidArgument>;
  return registry;
}

bool IsAskedFor(std::string_view fault) {
  const char* const asked = std::getenv("GPUSIM_NCCL");
  return asked != nullptr && asked == fault;
}

// Not under the driver's lock, which the other ranks may need.
void WaitUntil(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(kNap);
}

bool IsAnyRank(const Board& board, Presence presence) {
  for (int rank = 0; rank < board.size(); ++rank) {
    if (board.PresenceOf(rank) == presence) return true;
  }
  return false;
}

void RunEngine(const std::stop_token& stop, const Communicator* communicator) {
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kNap)) {
    if (!communicator->board->IsAwaited()) continue;
    Call("a collective", [&] { library::RunNextExchange(communicator->owner); });
  }
}

ncclResult_t End(const char* name, ncclComm_t handle, Presence how) {
  std::shared_ptr<Communicator> ended;
  const ncclResult_t result = Call(name, [&] {
    const std::shared_ptr<Communicator> communicator = Find(handle);
    if (library::IsInGraph(communicator.get())) {
      Violate(ncclInvalidUsage, "this would hang, since a graph still holds a collective");
    }
    if (how == Presence::kLeft && library::HasQueuedExchange(communicator->owner)) {
      Violate(ncclInvalidUsage, "this blocks on a collective, and would hang if a peer had gone");
    }
    ended = communicator;
    Communicators().Destroy(handle);
    ended->board->Leave(how);
    ended->aborted = how == Presence::kAborted;
    while (library::RunNextExchange(ended->owner)) continue;
  });
  if (ended == nullptr) return result;
  ended->engine = {};
  if (IsAskedFor("lingering")) {
    WaitUntil([&] { return !IsAnyRank(*ended->board, Presence::kPresent); });
  }
  return result;
}

}  // namespace

ncclResult_t Call(const char* name, const std::function<void()>& body) {
  return static_cast<ncclResult_t>(library::Call(name, ncclUnhandledCudaError, body));
}

const std::shared_ptr<Communicator>& Find(ncclComm_t handle) {
  return Communicators().Find(handle);
}

void ConnectPeers(ncclComm_t handle) {
  if (!IsAskedFor("connecting")) return;
  std::shared_ptr<Communicator> communicator;
  if (Call("a collective", [&] { communicator = Find(handle); }) != ncclSuccess) return;
  communicator->board->Connect();
  WaitUntil([&] { return communicator->board->HaveAllConnected(); });
}

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return Call("ncclGetUniqueId", [&] {
    if (IsAskedFor("offline")) Refuse(ncclSystemError);
    *id = Board::NewId();
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  const auto communicator = std::make_shared<Communicator>();
  const ncclResult_t seated = Call("ncclCommInitRank", [&] {
    if (rank < 0 || rank >= size || size > Board::kMaxRanks) {
      Violate(ncclInvalidArgument, "there is no rank ", rank, " of ", size);
    }
    if (IsAskedFor("partial")) communicator->leak = Leak::kFirstPiece;
    if (IsAskedFor("stale")) communicator->leak = Leak::kStale;
    communicator->owner = library::CreateHandle();
    communicator->board =
        std::make_unique<Board>(id, rank, size, OnlyGpu().value_or(communicator->owner.device));
  });
  if (seated != ncclSuccess) return seated;
  const Board& board = *communicator->board;
  WaitUntil([&] { return board.HaveAllJoined(); });
  return Call("ncclCommInitRank", [&] {
    if (!board.HaveAllJoined()) Violate(ncclSystemError, "this would hang: a rank never joined");
    board.CheckSeats();
    communicator->engine = std::jthread(RunEngine, communicator.get());
    Communicators().Create(handle, communicator);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return End("ncclCommDestroy", handle, Presence::kLeft);
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return End("ncclCommAbort", handle, Presence::kAborted);
}

// A peer that has left in good order raises no error: only its launcher knows of that.
ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* error) {
  return Call("ncclCommGetAsyncError", [&] {
    const Communicator& communicator = *Find(handle);
    const Board& board = *communicator.board;
    const bool has_gone =
        IsAnyRank(board, Presence::kDied) ||
        (communicator.leak == Leak::kNothing && IsAnyRank(board, Presence::kAborted));
    *error = has_gone && !board.HaveAllOffered() ? ncclRemoteError : ncclSuccess;
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclSuccess) return "no error";
  return result == ncclRemoteError ? "a peer has gone" : "reported by the stand-in NCCL";
}

const char* ncclGetLastError(ncclComm_t) { return ""; }

}  // extern "C"

}  // namespace argand::gpusim::nccl
