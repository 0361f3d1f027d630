// All-reduce and broadcast. Every rank combines the offers in the order of ranks, so all get the
// same bits.
#include <algorithm>
#include <cstring>

#include "tests/gpusim/nccl/communicators.h"

namespace argand::gpusim::nccl {
namespace {

using library::Access;

template <typename T>
void Combine(ncclRedOp_t op, std::span<std::byte> total, const std::byte* offer) {
  for (size_t at = 0; at < total.size(); at += sizeof(T)) {
    T a, b;
    std::memcpy(&a, &total[at], sizeof(T));
    std::memcpy(&b, offer + at, sizeof(T));
    if constexpr (std::is_integral_v<T>) {
      using Wrapping = std::make_unsigned_t<T>;
      a = op == ncclMax ? std::max(a, b) : static_cast<T>(Wrapping(a) + Wrapping(b));
    } else {
      a = op == ncclMax ? std::max(a, b) : a + b;
    }
    std::memcpy(&total[at], &a, sizeof(T));
  }
}

struct Type {
  const char* name;
  uint64_t bytes;
  void (*combine)(ncclRedOp_t, std::span<std::byte>, const std::byte*);
};

Type TypeOf(ncclDataType_t type) {
  if (type == ncclUint8) return {"u8", 1, Combine<uint8_t>};
  if (type == ncclInt32) return {"i32", 4, Combine<int32_t>};
  if (type == ncclInt64) return {"i64", 8, Combine<int64_t>};
  if (type == ncclFloat32) return {"f32", 4, Combine<float>};
  if (type == ncclFloat64) return {"f64", 8, Combine<double>};
  Violate(ncclInvalidArgument, "the stand-in lacks type ", type);
}

struct Request {
  const char* routine;
  // With the count and the type, all that the ranks have to agree on.
  std::string action;
  const void* source;
  bool reads_source;
  void* result;
  size_t count;
  Type type;
  std::function<void(const Board&, std::span<std::byte> result)> compute;
};

void CheckSameCall(const Board& board) {
  for (int rank = 1; rank < board.size(); ++rank) {
    if (board.CallOf(rank) == board.CallOf(0)) continue;
    Violate(CUDA_ERROR_LAUNCH_FAILED, "the ranks' collectives differ: rank 0 runs ",
            board.CallOf(0), " and rank ", rank, " runs ", board.CallOf(rank));
  }
}

// A collective that any rank has aborted leaves rubbish, on which later work runs.
void Finish(Communicator& self, const Request& request, const std::string& call,
            std::span<std::byte> result) {
  if (!self.aborted && self.board->HaveAllOffered()) {
    CheckSameCall(*self.board);
    request.compute(*self.board, result);
    if (self.leak == Leak::kStale) self.last_results[call].assign(result.begin(), result.end());
    return;
  }
  std::ranges::fill(result, std::byte{0x4B});
  if (self.leak == Leak::kStale) std::ranges::copy(self.last_results[call], result.begin());
  if (self.leak == Leak::kFirstPiece && !self.aborted) {
    request.compute(*self.board, result.first(std::min(result.size(), Board::kFirstPieceBytes)));
  }
}

void Enqueue(const std::shared_ptr<Communicator>& self, CUstream stream, const Request& request) {
  const auto bytes = static_cast<int64_t>(request.count * request.type.bytes);
  if (request.count == 0 || request.count > Board::kMaxOfferBytes / request.type.bytes) {
    Violate(ncclInvalidArgument, "the stand-in takes from 1 to ", Board::kMaxOfferBytes, " bytes");
  }
  const auto from = reinterpret_cast<int64_t>(request.source);
  const auto to = reinterpret_cast<int64_t>(request.result);
  if (request.reads_source && from != to && std::abs(from - to) < bytes) {
    Violate(ncclInvalidArgument, "the buffers overlap, but are not the same");
  }
  std::string call = absl::StrCat(request.action, " of ", request.count, " ", request.type.name);
  library::CheckWarm(self->warm, call, stream, ncclInvalidUsage);
  if (library::IsCapturing(stream)) call += " in a graph";

  const int64_t offered = request.reads_source ? bytes : 0;
  const auto offer = [=](std::span<std::byte* const> memory) {
    const std::span own(memory[0], offered);
    if (!self->aborted) return self->board->Offer(call, own);
    if (self->leak != Leak::kNothing) self->board->OfferFirstPiece(own);
  };
  const auto finish = [=](std::span<std::byte* const> memory) {
    Finish(*self, request, call, {memory[0], static_cast<size_t>(bytes)});
  };
  const uint64_t alignment = request.type.bytes;
  library::EnqueueExchange(
      self->owner, stream, request.routine,
      {.communicator = self.get(),
       .offer = {{{"sendbuff", Access::kRead, request.source, alignment, offered}}, offer},
       .have_all_offered = [self] { return self->aborted || self->board->HaveAllOfferedAPiece(); },
       .finish = {{{"recvbuff", Access::kWrite, request.result, alignment, bytes}}, finish}});
}

}  // namespace

extern "C" {

ncclResult_t ncclAllReduce(const void* source, void* result, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  ConnectPeers(handle);
  return Call("ncclAllReduce", [&] {
    if (op != ncclSum && op != ncclMax) Violate(ncclInvalidArgument, "the stand-in lacks op ", op);
    const Type type = TypeOf(datatype);
    const auto reduce = [=](const Board& board, std::span<std::byte> total) {
      std::copy_n(board.OfferOf(0), total.size(), total.begin());
      for (int rank = 1; rank < board.size(); ++rank) type.combine(op, total, board.OfferOf(rank));
    };
    Enqueue(Find(handle), stream,
            {"ncclAllReduce", op == ncclSum ? "a sum" : "a maximum", source, true, result, count,
             type, reduce});
  });
}

ncclResult_t ncclBroadcast(const void* source, void* result, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t handle, cudaStream_t stream) {
  ConnectPeers(handle);
  return Call("ncclBroadcast", [&] {
    const std::shared_ptr<Communicator>& self = Find(handle);
    if (root < 0 || root >= self->board->size()) {
      Violate(ncclInvalidArgument, "there is no rank ", root);
    }
    const auto copy = [=](const Board& board, std::span<std::byte> received) {
      std::copy_n(board.OfferOf(root), received.size(), received.begin());
    };
    Enqueue(self, stream,
            {"ncclBroadcast", absl::StrCat("a broadcast from rank ", root), source,
             root == self->board->rank(), result, count, TypeOf(datatype), copy});
  });
}

}  // extern "C"

}  // namespace argand::gpusim::nccl
