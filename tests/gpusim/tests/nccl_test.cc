// The stand-in NCCL's results, and a planted fault for each of its checks. One thread plays both
// ranks, since only joining blocks.
#include <cufft.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/gpusim/tests/fixture.h"
#include "tests/support/setting.h"

namespace argand::gpusim {
namespace {

using Floats = std::vector<float>;

void* Pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult Poll(CUstream stream) {
  CUresult result = CUDA_ERROR_NOT_READY;
  while (result == CUDA_ERROR_NOT_READY) result = cuStreamQuery(stream);
  return result;
}

class NcclTest : public StandInTest {
 protected:
  struct Rank {
    CUcontext context = nullptr;
    CUstream stream = nullptr;
    ncclComm_t communicator = nullptr;
    CUdeviceptr data = 0;
  };

  void SetUp() override {
    StandInTest::SetUp();
    ranks[0] = {context, stream};
    ASSERT_CUDA(cuDevicePrimaryCtxRetain(&ranks[1].context, 1));
    As(1);
    ranks[1].stream = NewStream();
    for (int rank : {1, 0}) {
      As(rank);
      ranks[rank].data = Upload(rank == 0 ? Floats{1, 2} : Floats{30, -40});
    }
  }

  void TearDown() override {
    for (const Rank& rank : ranks) {
      if (rank.communicator != nullptr) EXPECT_CUDA(ncclCommAbort(rank.communicator));
    }
    EXPECT_CUDA(cuDevicePrimaryCtxRelease(1));
    StandInTest::TearDown();
  }

  // Makes the rank's context and stream the current ones.
  Rank& As(int rank) {
    EXPECT_CUDA(cuCtxPopCurrent(nullptr));
    EXPECT_CUDA(cuCtxPushCurrent(ranks[rank].context));
    stream = ranks[rank].stream;
    return ranks[rank];
  }

  ncclResult_t Join(int second_device = 1) {
    ncclUniqueId id;
    EXPECT_CUDA(ncclGetUniqueId(&id));
    const std::jthread second([&] {
      cuCtxPushCurrent(ranks[second_device].context);
      ncclCommInitRank(&ranks[1].communicator, 2, id, 1);
      cuCtxPopCurrent(nullptr);
    });
    return ncclCommInitRank(&As(0).communicator, 2, id, 0);
  }

  ncclResult_t Reduce(int rank, size_t count = 2, ncclDataType_t type = ncclFloat32,
                      ncclRedOp_t op = ncclSum, CUstream on = nullptr) {
    const Rank& own = As(rank);
    return ncclAllReduce(Pointer(own.data), Pointer(own.data), count, type, op, own.communicator,
                         on == nullptr ? stream : on);
  }

  // Leaves {31, -38} on both ranks.
  void JoinAndWarmUp() {
    ASSERT_CUDA(Join());
    for (int rank : {0, 1}) ASSERT_CUDA(Reduce(rank));
    for (int rank : {0, 1}) ASSERT_CUDA(Poll(As(rank).stream));
  }

  Floats DataOf(int rank) {
    EXPECT_CUDA(Poll(As(rank).stream));
    return Download<float>(ranks[rank].data, 2);
  }

  CUgraphExec CaptureSum(int rank) {
    CUgraph graph = nullptr;
    CUgraphExec exec = nullptr;
    EXPECT_CUDA(cuStreamBeginCapture(As(rank).stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT_CUDA(Reduce(rank));
    EXPECT_CUDA(cuStreamEndCapture(stream, &graph));
    EXPECT_CUDA(cuGraphInstantiateWithFlags(&exec, graph, 0));
    EXPECT_CUDA(cuGraphDestroy(graph));
    return exec;
  }

  void AbandonCapture() {
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }

  // Either rank may be the one that meets the fault, and on any thread.
  void ExpectFaultInWork(const std::string& text) {
    for (int rank : {0, 1}) Poll(As(rank).stream);
    for (Rank& rank : ranks) ncclCommAbort(std::exchange(rank.communicator, nullptr));
    EXPECT_THAT(probe.LastViolation(), testing::HasSubstr(text));
    probe.Reset();
  }

  ncclResult_t AsyncErrorOf(int rank) {
    ncclResult_t error = ncclInternalError;
    EXPECT_CUDA(ncclCommGetAsyncError(ranks[rank].communicator, &error));
    return error;
  }

  void ExpectStuck(int rank) {
    for (int i = 0; i < 6; ++i) EXPECT_EQ(cuStreamQuery(As(rank).stream), CUDA_ERROR_NOT_READY);
  }

  void AbortRankOneAheadOfRankZero(size_t count) {
    ASSERT_CUDA(Reduce(1, count));
    ASSERT_CUDA(ncclCommAbort(std::exchange(ranks[1].communicator, nullptr)));
    ASSERT_CUDA(Reduce(0, count));
  }

  std::array<Rank, 2> ranks;
};

TEST_F(NcclTest, SumsAsCallsAndInGraphsWhileOnlyOneHostWaits) {
  JoinAndWarmUp();
  for (int rank : {0, 1}) EXPECT_EQ(DataOf(rank), (Floats{31, -38}));
  const std::array graphs = {CaptureSum(0), CaptureSum(1)};
  for (int rank : {0, 0, 0, 1, 1, 1}) ASSERT_CUDA(cuGraphLaunch(graphs[rank], As(rank).stream));
  for (int rank : {0, 1}) EXPECT_EQ(DataOf(rank), (Floats{248, -304}));
  for (CUgraphExec graph : graphs) EXPECT_CUDA(cuGraphExecDestroy(graph));
  for (Rank& rank : ranks) EXPECT_CUDA(ncclCommDestroy(std::exchange(rank.communicator, nullptr)));
}

TEST_F(NcclTest, TakesAMaximum) {
  ASSERT_CUDA(Join());
  for (int rank : {0, 1}) ASSERT_CUDA(Reduce(rank, 2, ncclFloat32, ncclMax));
  for (int rank : {0, 1}) EXPECT_EQ(DataOf(rank), (Floats{30, 2}));
}

TEST_F(NcclTest, BroadcastsIntoUninitialisedMemory) {
  ASSERT_CUDA(Join());
  As(0).data = Allocate(8);
  for (int rank : {0, 1}) {
    void* data = Pointer(As(rank).data);
    ASSERT_CUDA(ncclBroadcast(data, data, 8, ncclUint8, 1, ranks[rank].communicator, stream));
  }
  for (int rank : {0, 1}) EXPECT_EQ(DataOf(rank), (Floats{30, -40}));
}

TEST_F(NcclTest, CatchesRanksThatShareAGpu) {
  EXPECT_CAUGHT(Join(/*second_device=*/0), ncclInvalidUsage, "ranks 0 and 1 share GPU 0");
}

TEST_F(NcclTest, CatchesDifferentCountsTypesAndOps) {
  for (const auto& [count, type, op, text] :
       {std::tuple(1, ncclFloat32, ncclSum, "a sum of 1 f32"),
        std::tuple(2, ncclInt32, ncclSum, "a sum of 2 i32"),
        std::tuple(2, ncclFloat32, ncclMax, "a maximum of 2 f32")}) {
    ASSERT_CUDA(Join());
    ASSERT_CUDA(Reduce(0));
    ASSERT_CUDA(Reduce(1, count, type, op));
    ExpectFaultInWork(std::string("rank 0 runs a sum of 2 f32 and rank 1 runs ") + text);
  }
}

TEST_F(NcclTest, CatchesADifferentOrder) {
  ASSERT_CUDA(Join());
  for (int count : {1, 2}) ASSERT_CUDA(Reduce(0, count));
  for (int count : {2, 1}) ASSERT_CUDA(Reduce(1, count));
  ExpectFaultInWork("rank 0 runs a sum of 1 f32 and rank 1 runs a sum of 2 f32");
}

TEST_F(NcclTest, CatchesACaptureOnOnlyOneRank) {
  JoinAndWarmUp();
  CUgraphExec graph = CaptureSum(1);
  ASSERT_CUDA(cuGraphLaunch(graph, stream));
  ASSERT_CUDA(cuGraphExecDestroy(graph));
  ASSERT_CUDA(Reduce(0));
  ExpectFaultInWork("rank 1 runs a sum of 2 f32 in a graph");
}

TEST_F(NcclTest, CatchesACaptureBeforeAFirstRun) {
  JoinAndWarmUp();
  ASSERT_CUDA(cuStreamBeginCapture(As(0).stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_CAUGHT(Reduce(0, 1), ncclInvalidUsage, "must run once before it is captured");
  AbandonCapture();
}

TEST_F(NcclTest, CatchesCollectivesThatNothingOrders) {
  JoinAndWarmUp();
  As(0);
  CUstream side = NewStream();
  ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_CAUGHT(Reduce(0, 2, ncclFloat32, ncclSum, side), ncclUnhandledCudaError,
                "on a stream outside the capture");
  AbandonCapture();

  ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  ASSERT_CUDA(Order(stream, side));
  ASSERT_CUDA(Reduce(0));
  EXPECT_CAUGHT(Reduce(0, 2, ncclFloat32, ncclSum, side), ncclUnhandledCudaError, "one chain");
  AbandonCapture();

  ASSERT_CUDA(Reduce(0));
  EXPECT_CAUGHT(Reduce(0, 2, ncclFloat32, ncclSum, side), ncclUnhandledCudaError,
                "nothing orders ncclAllReduce");
}

TEST_F(NcclTest, CatchesAnEndBeforeTheGraphs) {
  JoinAndWarmUp();
  CUgraphExec graph = CaptureSum(0);
  for (const auto end : {ncclCommDestroy, ncclCommAbort}) {
    EXPECT_CAUGHT(end(ranks[0].communicator), ncclInvalidUsage, "a graph still holds a collective");
  }
  ASSERT_CUDA(cuGraphExecDestroy(graph));
  ASSERT_CUDA(ncclCommDestroy(ranks[0].communicator));
  EXPECT_CAUGHT(Reduce(0), ncclInvalidArgument, "it was destroyed");
  ranks[0].communicator = nullptr;
}

TEST_F(NcclTest, CatchesBadBuffers) {
  ASSERT_CUDA(Join());
  EXPECT_CAUGHT(Reduce(0, 3), ncclUnhandledCudaError, "out-of-bounds");
  const auto sum = [&](CUdeviceptr from, CUdeviceptr to) {
    return ncclAllReduce(Pointer(from), Pointer(to), 2, ncclFloat32, ncclSum, ranks[0].communicator,
                         stream);
  };
  const CUdeviceptr fresh = Allocate(16);
  EXPECT_CAUGHT(sum(fresh + 2, fresh + 2), ncclUnhandledCudaError, "not 4-byte aligned");
  EXPECT_CAUGHT(sum(fresh, fresh + 4), ncclInvalidArgument, "the buffers overlap");
  EXPECT_CAUGHT(sum(ranks[1].data, fresh), ncclUnhandledCudaError, "device");
  ASSERT_CUDA(sum(fresh, fresh));
  ExpectFaultInWork("read of uninitialised memory");
}

// An arena may put a bucket's gaps where a spectrum was.
TEST_F(NcclTest, TakesBytesThatATransformHasSpoiled) {
  ASSERT_CUDA(Join());
  cufftHandle plan = 0;
  long long length = 2;
  size_t work_bytes = 0;
  ASSERT_CUDA(cufftCreate(&plan));
  ASSERT_CUDA(cufftSetAutoAllocation(plan, 0));
  ASSERT_CUDA(cufftSetStream(plan, stream));
  ASSERT_CUDA(cufftMakePlanMany64(plan, 1, &length, nullptr, 1, 1, nullptr, 1, 1, CUFFT_C2R, 1,
                                  &work_bytes));
  ranks[0].data = Upload(Floats{1, 0, 2, 0});
  ASSERT_CUDA(cufftExecC2R(plan, static_cast<cufftComplex*>(Pointer(ranks[0].data)),
                           static_cast<float*>(Pointer(Allocate(8)))));
  ASSERT_CUDA(cuMemsetD8Async(ranks[0].data, 0, 4, stream));
  for (int rank : {0, 1}) ASSERT_CUDA(Reduce(rank));
  for (int rank : {1, 0}) EXPECT_EQ(DataOf(rank)[0], 30);
  EXPECT_CUDA(cufftDestroy(plan));
}

TEST_F(NcclTest, CatchesARaceWithACollective) {
  ASSERT_CUDA(Join());
  CUstream side = NewStream();
  ASSERT_CUDA(cuMemsetD8Async(ranks[0].data, 0, 4, side));
  for (int rank : {0, 1}) ASSERT_CUDA(Reduce(rank));
  ASSERT_CUDA(Order(side, As(0).stream));
  ExpectFaultInWork("race between unordered work");
}

TEST_F(NcclTest, OnlyAnAbortEndsTheWaitForAPeerThatHasLeft) {
  ASSERT_CUDA(Join());
  ASSERT_CUDA(ncclCommDestroy(std::exchange(ranks[1].communicator, nullptr)));
  ASSERT_CUDA(Reduce(0));
  ExpectStuck(0);
  EXPECT_EQ(AsyncErrorOf(0), ncclSuccess);

  constexpr CUresult kHang = CUDA_ERROR_LAUNCH_TIMEOUT;
  CUevent event = nullptr;
  CUdeviceptr address = 0;
  float value = 0;
  ASSERT_CUDA(cuEventCreate(&event, 0));
  ASSERT_CUDA(cuEventRecord(event, stream));
  EXPECT_CAUGHT(cuStreamSynchronize(stream), kHang, "would hang");
  EXPECT_CAUGHT(cuEventSynchronize(event), kHang, "would hang");
  EXPECT_CAUGHT(cuMemcpyDtoHAsync(&value, ranks[0].data, 4, stream), kHang, "would hang");
  EXPECT_CAUGHT(cuMemAlloc(&address, 4), kHang, "would hang");
  EXPECT_CAUGHT(cuMemFree(ranks[0].data), kHang, "would hang");
  EXPECT_CAUGHT(ncclCommDestroy(ranks[0].communicator), ncclInvalidUsage, "would hang");

  ASSERT_CUDA(ncclCommAbort(std::exchange(ranks[0].communicator, nullptr)));
  EXPECT_CUDA(cuStreamSynchronize(stream));
  EXPECT_NE(DataOf(0), (Floats{1, 2}));
}

TEST_F(NcclTest, APeerThatAbortsMayFinishACollectiveWithStaleValuesAndNoError) {
  const Setting stale("GPUSIM_NCCL", "stale");
  JoinAndWarmUp();
  AbortRankOneAheadOfRankZero(2);
  EXPECT_EQ(DataOf(0), (Floats{31, -38}));
  EXPECT_EQ(AsyncErrorOf(0), ncclSuccess);
}

TEST_F(NcclTest, APeerThatAbortsMaySendOnlyTheStartOfItsOffer) {
  const Setting partial("GPUSIM_NCCL", "partial");
  ASSERT_CUDA(Join());
  for (int rank : {0, 1}) {
    As(rank);
    ranks[rank].data = Upload(rank == 0 ? Floats{2, 4, 3} : Floats{10, 20, 30});
  }
  AbortRankOneAheadOfRankZero(3);
  ASSERT_CUDA(Poll(As(0).stream));
  const Floats sum = Download<float>(ranks[0].data, 3);
  EXPECT_THAT(sum, testing::ElementsAre(12, 24, testing::Ne(33)));
  EXPECT_EQ(AsyncErrorOf(0), ncclSuccess);
}

TEST_F(NcclTest, WorksWithAnotherProcessAndNoticesItsDeath) {
  ncclUniqueId id;
  ASSERT_CUDA(ncclGetUniqueId(&id));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  // Only the stand-in lets a child start afresh.
  ASSERT_CUDA(cuInit(0));
  const int rank = child == 0 ? 1 : 0;
  EXPECT_CUDA(ncclCommInitRank(&As(rank).communicator, 2, id, rank));
  EXPECT_CUDA(Reduce(rank));
  EXPECT_EQ(DataOf(rank), (Floats{31, -38}));
  if (child == 0) raise(SIGKILL);
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_EQ(AsyncErrorOf(0), ncclSuccess);
  ASSERT_CUDA(Reduce(0));
  ExpectStuck(0);
  EXPECT_EQ(AsyncErrorOf(0), ncclRemoteError);
}

TEST_F(NcclTest, TheBodyOfAConditionalNodeHoldsNoCollective) {
  JoinAndWarmUp();
  CUstream outer = As(0).stream, inner = NewStream();
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  CUgraphNode node = nullptr;
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {.size = 1, .ctx = context};
  ASSERT_CUDA(cuStreamBeginCapture(outer, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  ASSERT_CUDA(cuStreamGetCaptureInfo(outer, &status, nullptr, &graph, nullptr, nullptr, nullptr));
  ASSERT_CUDA(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, context, 0, 0));
  ASSERT_CUDA(cuGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
  ASSERT_CUDA(cuStreamBeginCaptureToGraph(inner, parameters.conditional.phGraph_out[0], nullptr,
                                          nullptr, 0, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_CAUGHT(Reduce(0, 2, ncclFloat32, ncclSum, inner), ncclUnhandledCudaError,
                "a conditional node cannot hold ncclAllReduce");
  for (CUstream captured : {inner, outer}) {
    EXPECT_EQ(cuStreamEndCapture(captured, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

}  // namespace
}  // namespace argand::gpusim
