#include "runtime/cuda/nccl.h"

#include <nccl.h>

#include <cstdlib>

#include "runtime/library.h"
#include "support/status.h"

namespace argand::cuda {
namespace {

#define ARGAND_NCCL_FUNCTIONS(F) \
  F(AllReduce)                   \
  F(Broadcast)                   \
  F(CommAbort)                   \
  F(CommDestroy)                 \
  F(CommGetAsyncError)           \
  F(CommInitRank)                \
  F(GetErrorString)              \
  F(GetLastError)                \
  F(GetUniqueId)

struct Functions {
#define ARGAND_DECLARE(name) decltype (&nccl##name)(name) = nullptr;
  ARGAND_NCCL_FUNCTIONS(ARGAND_DECLARE)
#undef ARGAND_DECLARE
};

absl::Status Bind(Functions& functions) {
  // To register a captured buffer, NCCL may wait for the other ranks. But a rank can capture alone.
  setenv("NCCL_GRAPH_REGISTER", "0", /*replace=*/0);
  Library library = Library::OfToolkit({"libnccl.so.2"});
  ARGAND_RETURN_IF_ERROR(library.CheckOpen("NCCL"));
#define ARGAND_BIND(name) library.Bind(functions.name, "nccl" #name);
  ARGAND_NCCL_FUNCTIONS(ARGAND_BIND)
#undef ARGAND_BIND
  return library.status();
}

ncclDataType_t TypeOf(DType dtype) {
  if (IsFloat(dtype)) return dtype == DType::kF32 ? ncclFloat32 : ncclFloat64;
  return dtype == DType::kU8 ? ncclUint8 : dtype == DType::kI32 ? ncclInt32 : ncclInt64;
}

class LoadedNccl final : public Nccl {
 public:
  explicit LoadedNccl(const Functions& functions) : nccl_(functions) {}

  absl::StatusOr<std::string> NewId() override {
    ncclUniqueId id{};
    ARGAND_RETURN_IF_ERROR(Check(nccl_.GetUniqueId(&id), "ncclGetUniqueId"));
    return std::string(id.internal, sizeof id.internal);
  }

  absl::Status Join(const std::string& id, int rank, int size) override {
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof unique.internal);
    return Check(nccl_.CommInitRank(&communicator_, size, unique, rank), "ncclCommInitRank");
  }

  absl::Status Submit(const CollectiveCall& call, void* data, CUstream stream) override {
    const ncclDataType_t type = TypeOf(call.dtype);
    if (call.kind == Collective::kFromFirstRank) {
      return Check(nccl_.Broadcast(data, data, call.count, type, /*root=*/0, communicator_, stream),
                   "ncclBroadcast");
    }
    const ncclRedOp_t op = call.kind == Collective::kSum ? ncclSum : ncclMax;
    return Check(nccl_.AllReduce(data, data, call.count, type, op, communicator_, stream),
                 "ncclAllReduce");
  }

  absl::Status CheckProgress() override {
    ncclResult_t progress = ncclSuccess;
    ARGAND_RETURN_IF_ERROR(
        Check(nccl_.CommGetAsyncError(communicator_, &progress), "ncclCommGetAsyncError"));
    return progress == ncclInProgress ? absl::OkStatus() : Check(progress, "a collective");
  }

  void Destroy() override {
    if (communicator_ != nullptr) nccl_.CommDestroy(communicator_);
  }

  void Abort() override {
    if (communicator_ != nullptr) nccl_.CommAbort(communicator_);
  }

 private:
  absl::Status Check(ncclResult_t result, const char* what) const {
    if (result == ncclSuccess) return absl::OkStatus();
    const std::string detail = nccl_.GetLastError(nullptr);
    return absl::AbortedError(absl::StrCat(what, " failed in NCCL: ", nccl_.GetErrorString(result),
                                           detail.empty() ? "" : ": ", detail));
  }

  const Functions& nccl_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Nccl>> Nccl::Load() {
  static Functions functions;
  static const absl::Status bound = Bind(functions);
  ARGAND_RETURN_IF_ERROR(bound);
  return std::make_unique<LoadedNccl>(functions);
}

}  // namespace argand::cuda
