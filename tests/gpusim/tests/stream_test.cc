// Contexts, streams, events, capture and graphs.
#include <set>
#include <thread>

#include "tests/gpusim/tests/fixture.h"

namespace argand::gpusim {
namespace {

class StreamTest : public StandInTest {
 protected:
  void SetUp() override {
    StandInTest::SetUp();
    side = NewStream();
    a = Upload<int>({1});
    b = Upload<int>({2});
    ASSERT_CUDA(cuEventCreate(&event, CU_EVENT_DEFAULT));
    ASSERT_CUDA(cuMemHostAlloc(reinterpret_cast<void**>(&pinned), 4, 0));
  }

  void Begin() { ASSERT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); }
  CUresult End() { return cuStreamEndCapture(stream, &graph); }

  CUgraphExec Instantiate() {
    CUgraphExec exec = nullptr;
    EXPECT_CUDA(End());
    EXPECT_CUDA(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
  }

  // a = 7 on one branch, and b = a on another.
  CUgraphExec CaptureBranches(bool with_edge) {
    Begin();
    EXPECT_CUDA(Order(stream, side));
    EXPECT_CUDA(cuMemsetD32Async(a, 7, 1, stream));
    if (with_edge) EXPECT_CUDA(Order(stream, side));
    EXPECT_CUDA(cuMemcpyDtoDAsync(b, a, 4, side));
    EXPECT_CUDA(Order(side, stream));
    return Instantiate();
  }

  template <typename Misstep>
  void ExpectBreaksCapture(Misstep misstep, CUresult code, const char* text) {
    Begin();
    EXPECT_CAUGHT(misstep(), code, text);
    EXPECT_EQ(cuMemsetD32Async(a, 0, 1, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(End(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(graph, nullptr);
  }

  CUstream side = nullptr;
  CUdeviceptr a = 0;
  CUdeviceptr b = 0;
  CUevent event = nullptr;
  CUgraph graph = nullptr;
  int* pinned = nullptr;
};

TEST_F(StreamTest, WorkRunsOnlyWhenItIsWaitedFor) {
  *pinned = 3;
  ASSERT_CUDA(cuMemcpyHtoDAsync(a, pinned, 4, stream));
  ASSERT_CUDA(cuEventRecord(event, stream));
  ASSERT_CUDA(cuStreamSynchronize(side));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  *pinned = 4;
  EXPECT_CUDA(cuEventQuery(event));
  EXPECT_EQ(Download<int>(a, 1)[0], 4);
}

TEST_F(StreamTest, UnorderedStreamsRaceEvenIfWaitedForOneByOne) {
  ASSERT_CUDA(cuMemsetD32Async(a, 7, 1, stream));
  ASSERT_CUDA(cuMemcpyDtoDAsync(b, a, 4, side));
  ASSERT_CUDA(Finish());
  EXPECT_CAUGHT(cuStreamSynchronize(side), CUDA_ERROR_LAUNCH_FAILED, "race between unordered");
}

TEST_F(StreamTest, AnEventOrAWaitOnTheHostOrdersStreams) {
  ASSERT_CUDA(cuMemsetD32Async(a, 7, 1, side));
  ASSERT_CUDA(Order(side, stream));
  EXPECT_EQ(Download<int>(a, 1)[0], 7);
  ASSERT_CUDA(cuMemsetD32Async(a, 8, 1, side));
  ASSERT_CUDA(cuStreamSynchronize(side));
  EXPECT_EQ(Download<int>(a, 1)[0], 8);
}

TEST_F(StreamTest, CapturedWorkRunsOnlyAtReplay) {
  probe.Reset();
  const CUgraphExec exec = CaptureBranches(/*with_edge=*/true);
  EXPECT_EQ(Download<int>(b, 1)[0], 2);
  ASSERT_CUDA(cuGraphLaunch(exec, stream));
  EXPECT_EQ(Download<int>(b, 1)[0], 7);
  const Counters count = probe.Count();
  EXPECT_EQ(count.captures, 1);
  EXPECT_EQ(count.graph_nodes, 2);
  EXPECT_EQ(count.graph_launches, 1);
  EXPECT_EQ(count.synchronizations, 2);
  EXPECT_EQ(count.copies, 2);
  EXPECT_EQ(count.bytes_copied, 12);
  EXPECT_EQ(count.allocations, 0);
}

TEST_F(StreamTest, AMissingGraphEdgeIsCaughtInBothOrders) {
  const CUgraphExec exec = CaptureBranches(/*with_edge=*/false);
  std::set<std::string> messages;
  for (int seed = 0; seed < 16; ++seed) {
    probe.SetSeed(seed);
    ASSERT_CUDA(cuGraphLaunch(exec, stream));
    EXPECT_EQ(Finish(), CUDA_ERROR_LAUNCH_FAILED);
    messages.insert(probe.LastViolation());
    probe.Reset();
  }
  EXPECT_THAT(messages, testing::ElementsAre(testing::HasSubstr("work: the read by node 1"),
                                             testing::HasSubstr("work: the write by node 0")));
}

TEST_F(StreamTest, LaunchesOfOneGraphAreOrderedButThoseOfTwoAreNot) {
  const CUgraphExec first = CaptureBranches(/*with_edge=*/true);
  const CUgraphExec second = CaptureBranches(/*with_edge=*/true);
  ASSERT_CUDA(cuGraphLaunch(first, stream));
  ASSERT_CUDA(cuGraphLaunch(first, side));
  EXPECT_CUDA(cuCtxSynchronize());
  ASSERT_CUDA(cuGraphLaunch(first, stream));
  ASSERT_CUDA(cuGraphLaunch(second, side));
  EXPECT_CAUGHT(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "race between unordered");
}

TEST_F(StreamTest, ASynchronisationBreaksACapture) {
  constexpr CUresult kCode = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ExpectBreaksCapture([&] { return Finish(); }, kCode, "synchronisation during capture");
  ExpectBreaksCapture(cuCtxSynchronize, kCode, "synchronisation during capture");
  ExpectBreaksCapture([&] { return cuEventRecord(event, stream), cuEventSynchronize(event); },
                      CUDA_ERROR_CAPTURED_EVENT, "recorded during capture");
}

TEST_F(StreamTest, WhatAReplayWouldLackBreaksACapture) {
  constexpr CUresult kCode = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  int pageable = 0;
  ExpectBreaksCapture([&] { return cuMemAlloc(&b, 4); }, kCode, "not allowed during capture");
  ExpectBreaksCapture([&] { return cuMemFree(b); }, kCode, "not allowed during capture");
  ExpectBreaksCapture([&] { return cuMemsetD8Async(a, 0, 1, side); }, kCode, "outside the capture");
  ExpectBreaksCapture([&] { return cuMemcpyHtoDAsync(a, &pageable, 4, stream); }, kCode, "pinned");
  ExpectBreaksCapture([&] { return Order(side, stream); }, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                      "outside the capture");
}

TEST_F(StreamTest, ACaptureEndsWhereItBeganWithItsBranchesJoined) {
  Begin();
  ASSERT_CUDA(Order(stream, side));
  ASSERT_CUDA(cuMemsetD32Async(a, 7, 1, side));
  EXPECT_CAUGHT(End(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "never joined");
  ExpectBreaksCapture([&] { return Order(stream, side), cuStreamEndCapture(side, &graph); },
                      CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream");
}

TEST_F(StreamTest, OtherThreadsWorkFreelyDuringACapture) {
  Begin();
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      ASSERT_CUDA(cuCtxPushCurrent(context));
      const CUstream own = NewStream();
      for (int i = 0; i < 50; ++i) {
        EXPECT_CUDA(cuMemsetD8Async(Allocate(4), 0, 4, own));
        EXPECT_CUDA(cuStreamSynchronize(own));
      }
      EXPECT_CUDA(cuCtxPopCurrent(nullptr));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_CUDA(End());
}

TEST_F(StreamTest, EachThreadNeedsItsOwnCurrentContext) {
  std::thread([&] {
    EXPECT_CAUGHT(cuMemAlloc(&a, 4), CUDA_ERROR_INVALID_CONTEXT, "no current context");
  }).join();
}

TEST_F(StreamTest, DevicesDoNotShareMemoryOrStreams) {
  CUcontext other = nullptr;
  ASSERT_CUDA(cuDevicePrimaryCtxRetain(&other, 1));
  ASSERT_CUDA(cuCtxPushCurrent(other));
  EXPECT_CAUGHT(cuMemsetD8Async(a, 0, 4, NewStream()), CUDA_ERROR_INVALID_VALUE, "of device 0");
  EXPECT_CAUGHT(cuMemsetD8Async(a, 0, 4, stream), CUDA_ERROR_INVALID_HANDLE, "to device 0");
  int ordinal = -1;
  constexpr CUpointer_attribute kOrdinal = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
  EXPECT_CUDA(cuPointerGetAttribute(&ordinal, kOrdinal, Allocate(4) + 3));
  EXPECT_EQ(ordinal, 1);
  EXPECT_EQ(cuPointerGetAttribute(&ordinal, kOrdinal, a + 4), CUDA_ERROR_INVALID_VALUE);
  ASSERT_CUDA(cuCtxPopCurrent(nullptr));
  ASSERT_CUDA(cuDevicePrimaryCtxRelease(1));
  EXPECT_CAUGHT(cuDevicePrimaryCtxRelease(1), CUDA_ERROR_INVALID_CONTEXT, "no retain");
}

TEST_F(StreamTest, BadArgumentsAreViolationsButAFullDeviceIsNot) {
  float milliseconds = 0;
  EXPECT_CAUGHT(cuMemAlloc(&b, 0), CUDA_ERROR_INVALID_VALUE, "0 bytes");
  EXPECT_CAUGHT(cuMemcpyDtoDAsync(b, a, 5, stream), CUDA_ERROR_INVALID_VALUE, "out-of-bounds");
  EXPECT_CAUGHT(cuMemsetD8Async(a, 0, 0, stream), CUDA_ERROR_INVALID_VALUE, "length is zero");
  EXPECT_CAUGHT(cuStreamCreate(&side, CU_STREAM_DEFAULT), CUDA_ERROR_INVALID_VALUE, "NON_BLOCKING");
  EXPECT_CAUGHT(cuEventElapsedTime(&milliseconds, event, event), CUDA_ERROR_INVALID_HANDLE,
                "never recorded");
  EXPECT_EQ(cuMemAlloc(&b, size_t{1} << 40), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(probe.LiveAllocations(), 3);
}

}  // namespace
}  // namespace argand::gpusim
