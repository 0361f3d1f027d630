#include "runtime/cuda/communicator.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include "runtime/ranks.h"
#include "support/status.h"

namespace argand::cuda {
namespace {

// A short wait spins, as the driver's own does, and a long one leaves the core to others.
constexpr std::chrono::microseconds kSpinTime{200}, kNap{50};
// How long NCCL may wait for the other ranks as it closes, before it is left to finish by itself.
constexpr std::chrono::seconds kClosingTime{5};

CollectiveCall CallOf(const schema::NodeT& node) {
  const schema::CollectiveT& work = *node.work.AsCollective();
  const auto dtype = static_cast<DType>(work.dtype);
  return {static_cast<Collective>(work.kind), dtype, node.operands[0].bytes() / ByteSize(dtype)};
}

// Each process may number the GPUs in its own way, so their UUIDs are compared.
absl::Status CheckOwnGpus(Group& group, const CUuuid& own) {
  std::vector<CUuuid> uuids(group.size());
  uuids[group.rank()] = own;
  ARGAND_RETURN_IF_ERROR(
      group.Run(Collective::kMaximum, DType::kU8, std::as_writable_bytes(std::span(uuids))));
  for (int rank = 0; rank < group.size(); ++rank) {
    for (int earlier = 0; earlier < rank; ++earlier) {
      if (!std::ranges::equal(uuids[earlier].bytes, uuids[rank].bytes)) continue;
      return absl::UnavailableError(absl::StrCat("ranks ", earlier, " and ", rank,
                                                 " have the same GPU, but each needs its own"));
    }
  }
  return absl::OkStatus();
}

// Also makes sure that every rank has come, since NCCL blocks while it connects.
absl::Status CheckSameCalls(Group& group, const std::set<CollectiveCall>& calls) {
  std::string listing;
  for (const CollectiveCall& call : calls) {
    absl::StrAppend(&listing, static_cast<int>(call.kind), NameOf(call.dtype), " ", call.count,
                    ";");
  }
  return CheckSame(group, listing, "the ranks' steps have different collectives");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Join(Context& context,
                                                                 std::shared_ptr<Group> group,
                                                                 std::unique_ptr<Nccl> nccl) {
  ARGAND_RETURN_IF_ERROR(CheckOwnGpus(*group, context.uuid()));
  const absl::StatusOr<std::string> made = group->rank() == 0 ? nccl->NewId() : std::string();
  ARGAND_RETURN_IF_ERROR(FromFirstRank(*group, made.status()));
  ARGAND_ASSIGN_OR_RETURN(const std::string id, FromFirstRank(*group, *made));
  // A rank that fails from here on cannot tell the others, which may be blocked within NCCL.
  ARGAND_RETURN_IF_ERROR(nccl->Join(id, group->rank(), group->size()));
  std::unique_ptr<Communicator> self(new Communicator(context, std::move(group), std::move(nccl)));
  for (CUevent& end : self->ends_) {
    ARGAND_RETURN_IF_ERROR(
        ARGAND_CUDA_CALL(context.driver(), EventCreate, &end, CU_EVENT_DISABLE_TIMING));
  }
  return self;
}

Communicator::Communicator(Context& context, std::shared_ptr<Group> group,
                           std::unique_ptr<Nccl> nccl)
    : context_(context),
      driver_(context.driver()),
      group_(std::move(group)),
      nccl_(std::move(nccl)) {}

Communicator::~Communicator() {
  AwaitQueue().IgnoreError();
  Close();
  for (CUevent end : ends_) {
    if (end != nullptr) driver_.EventDestroy(end);
  }
}

absl::Status Communicator::AwaitQueue() {
  return Poll("cuStreamQuery", [&] { return driver_.StreamQuery(context_.queue()); });
}

absl::Status Communicator::Await(CUevent event) {
  return Poll("cuEventQuery", [&] { return driver_.EventQuery(event); });
}

absl::Status Communicator::Poll(const char* name, absl::FunctionRef<CUresult()> query) {
  const auto lock = Lock();
  const auto start = std::chrono::steady_clock::now();
  while (failure_.ok()) {
    const CUresult result = query();
    if (result != CUDA_ERROR_NOT_READY) failure_ = driver_.Check(result, name);
    // After finished work too, which a rank that aborted may have fed with rubbish.
    failure_.Update(group_->CheckOthers());
    failure_.Update(nccl_->CheckProgress());
    if (result == CUDA_SUCCESS && failure_.ok()) return failure_;
    if (std::chrono::steady_clock::now() - start > kSpinTime) std::this_thread::sleep_for(kNap);
  }
  Close();
  // Nothing waits for a peer any more, and callers go on to free what the queue uses.
  driver_.StreamSynchronize(context_.queue());
  return failure_;
}

absl::Status Communicator::WarmUp(const schema::EntryT& entry) {
  const auto lock = Lock();
  ARGAND_RETURN_IF_ERROR(failure_);
  std::set<CollectiveCall> cold;
  int64_t bytes = 0;
  for (const auto& node : entry.nodes) {
    if (node->work.AsCollective() == nullptr || warm_.contains(CallOf(*node))) continue;
    cold.insert(CallOf(*node));
    bytes = std::max(bytes, node->operands[0].bytes());
  }
  if (cold.empty()) return absl::OkStatus();
  ARGAND_RETURN_IF_ERROR(CheckSameCalls(*group_, cold));
  const absl::StatusOr<Memory> scratch = context_.Allocate(bytes);
  ARGAND_RETURN_IF_ERROR(FirstFailure(*group_, scratch.status()));
  ARGAND_RETURN_IF_ERROR(Enqueue([&] {
    absl::Status status = ARGAND_CUDA_CALL(driver_, MemsetD8Async, AddressOf(scratch->get()), 0,
                                           bytes, context_.queue());
    for (const CollectiveCall& call : cold) {
      if (status.ok()) status = nccl_->Submit(call, scratch->get(), context_.queue());
    }
    return status;
  }));
  warm_.merge(cold);
  return AwaitQueue();
}

absl::Status Communicator::Submit(const schema::NodeT& node, void* data, CUstream stream) {
  const auto lock = Lock();
  ARGAND_RETURN_IF_ERROR(failure_);
  const auto submit = [&] { return nccl_->Submit(CallOf(node), data, stream); };
  return stream == context_.queue() ? Enqueue(submit) : submit();
}

Owned<CUgraphExec> Communicator::Adopt(CUgraphExec graph) {
  const auto lock = Lock();
  graphs_.insert(graph);
  // The context holds the lock while it destroys.
  return context_.Own(graph, [this](CUgraphExec owned) {
    if (graphs_.erase(owned) > 0) driver_.GraphExecDestroy(owned);
  });
}

absl::Status Communicator::Launch(CUgraphExec graph) {
  return Enqueue([&] { return ARGAND_CUDA_CALL(driver_, GraphLaunch, graph, context_.queue()); });
}

absl::Status Communicator::Enqueue(absl::FunctionRef<absl::Status()> work) {
  const auto lock = Lock();
  CUevent end = ends_[launches_++ % ends_.size()];
  // An event that was never recorded counts as reached.
  ARGAND_RETURN_IF_ERROR(Await(end));
  failure_ = work();
  ARGAND_RETURN_IF_ERROR(failure_);
  group_->NoteLaunch();
  return ARGAND_CUDA_CALL(driver_, EventRecord, end, context_.queue());
}

void Communicator::Close() {
  if (nccl_ == nullptr) return;
  const std::lock_guard lock(CaptureMutex());
  // The driver lets a graph's launches finish before it frees the graph.
  for (CUgraphExec graph : std::exchange(graphs_, {})) driver_.GraphExecDestroy(graph);
  // The other ranks may learn that this one has ended only once it exits, so that must not hang.
  std::packaged_task<void()> close([nccl = std::move(nccl_), aborts = !failure_.ok(),
                                    retained = context_.RetainAgain()]() mutable {
    aborts ? nccl->Abort() : nccl->Destroy();
    retained.reset();
  });
  const std::future<void> closed = close.get_future();
  std::thread(std::move(close)).detach();
  closed.wait_for(kClosingTime);
}

}  // namespace argand::cuda
