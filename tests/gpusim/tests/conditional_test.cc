// Conditional nodes: what they do, and each rule for building them.
#include "tests/gpusim/tests/fixture.h"
#include "tests/support/setting.h"

namespace argand::gpusim {
namespace {

constexpr CUstreamCaptureMode kMode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
constexpr CUgraphConditionalNodeType kIf = CU_GRAPH_COND_TYPE_IF, kWhile = CU_GRAPH_COND_TYPE_WHILE;

class ConditionalTest : public StandInTest {
 protected:
  void SetUp() override {
    StandInTest::SetUp();
    outer = stream;
    inner = NewStream();
    counter = Upload<int>({0});
    count_up_to = Kernel("CountUpTo");
    ASSERT_CUDA(cuStreamBeginCapture(outer, kMode));
    ASSERT_CUDA(cuStreamGetCaptureInfo(outer, &status, nullptr, &graph, nullptr, nullptr, nullptr));
    ASSERT_CUDA(cuGraphConditionalHandleCreate(&handle, graph, context, 0, 0));
    parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    parameters.conditional = {.handle = handle, .size = 1, .ctx = context};
  }

  void TearDown() override {
    for (CUstream captured : {inner, outer}) {
      EXPECT_CUDA(cuStreamIsCapturing(captured, &status));
      if (status != CU_STREAM_CAPTURE_STATUS_NONE) cuStreamEndCapture(captured, &ended);
    }
    StandInTest::TearDown();
  }

  // Adds one to the counter, and sets the condition to whether that is below `limit`.
  CUresult Count(int limit) {
    std::array<void*, 3> arguments = {&handle, &counter, &limit};
    return cuLaunchKernel(count_up_to, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
  }

  // After what the outer stream has captured, unless `is_root`.
  CUresult AddNode(CUgraphConditionalNodeType type, bool is_root = false) {
    const CUgraphNode* last = nullptr;
    size_t count = 0;
    EXPECT_CUDA(cuStreamGetCaptureInfo(outer, &status, nullptr, nullptr, &last, nullptr, &count));
    parameters.conditional.type = type;
    return cuGraphAddNode(&node, graph, last, nullptr, is_root ? 0 : count, &parameters);
  }

  // Launches go into the body until EndBody.
  void BeginBody(CUgraphConditionalNodeType type) {
    ASSERT_CUDA(AddNode(type));
    ASSERT_CUDA(cuStreamUpdateCaptureDependencies(outer, &node, nullptr, 1,
                                                  CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    body = parameters.conditional.phGraph_out[0];
    ASSERT_CUDA(cuStreamBeginCaptureToGraph(stream = inner, body, nullptr, nullptr, 0, kMode));
  }

  CUresult EndBody() { return cuStreamEndCapture(std::exchange(stream, outer), &ended); }
  CUresult End() { return cuStreamEndCapture(outer, &ended); }
  CUresult Instantiate() { return cuGraphInstantiateWithFlags(&exec, graph, 0); }

  CUresult Run() {
    EXPECT_CUDA(End());
    EXPECT_CUDA(Instantiate());
    EXPECT_CUDA(cuGraphLaunch(exec, stream));
    return Finish();
  }

  CUstream outer = nullptr, inner = nullptr;
  CUfunction count_up_to = nullptr;
  CUdeviceptr counter = 0;
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr, body = nullptr, ended = nullptr;
  CUgraphExec exec = nullptr;
  CUgraphConditionalHandle handle = 0;
  CUgraphNodeParams parameters{};
  CUgraphNode node = nullptr;
};

TEST_F(ConditionalTest, AWhileNodeRunsUntilItsConditionIsZero) {
  ASSERT_CUDA(Count(5));
  BeginBody(kWhile);
  ASSERT_CUDA(Count(5));
  ASSERT_CUDA(EndBody());
  ASSERT_CUDA(Run());
  EXPECT_EQ(Download<int>(counter, 1)[0], 5);
}

TEST_F(ConditionalTest, AnIfNodeRunsOnceOrNotAtAll) {
  ASSERT_CUDA(Count(2));
  BeginBody(kIf);
  ASSERT_CUDA(Count(100));
  ASSERT_CUDA(EndBody());
  ASSERT_CUDA(Run());
  EXPECT_EQ(Download<int>(counter, 1)[0], 2);
  // The executable graph outlives its source.
  ASSERT_CUDA(cuGraphDestroy(graph));
  ASSERT_CUDA(cuGraphLaunch(exec, stream));
  EXPECT_EQ(Download<int>(counter, 1)[0], 3);
}

TEST_F(ConditionalTest, AConditionIsSetBeforeItsFirstTest) {
  ASSERT_CUDA(AddNode(kIf));
  EXPECT_CAUGHT(Run(), CUDA_ERROR_LAUNCH_FAILED, "no kernel has set the condition");
}

TEST_F(ConditionalTest, EachTripSetsTheConditionAgain) {
  ASSERT_CUDA(Count(5));
  ASSERT_CUDA(AddNode(kWhile));
  EXPECT_CAUGHT(Run(), CUDA_ERROR_LAUNCH_FAILED, "no kernel has set the condition");
}

TEST_F(ConditionalTest, AnEndlessLoopIsCaught) {
  ASSERT_CUDA(Count(INT32_MAX));
  BeginBody(kWhile);
  ASSERT_CUDA(Count(INT32_MAX));
  ASSERT_CUDA(EndBody());
  EXPECT_CAUGHT(Run(), CUDA_ERROR_LAUNCH_TIMEOUT, "endless loop");
}

TEST_F(ConditionalTest, AnEdgeOrdersTheSetterBeforeTheNode) {
  ASSERT_CUDA(Count(5));
  ASSERT_CUDA(AddNode(kIf, /*is_root=*/true));
  // Whichever runs first, the message names the node.
  EXPECT_CAUGHT(Run(), CUDA_ERROR_LAUNCH_FAILED, "an IF node");
}

TEST_F(ConditionalTest, ABodyRacesWithNodesBesideIt) {
  CUstream side = NewStream();
  ASSERT_CUDA(Count(5));
  ASSERT_CUDA(Order(outer, side));
  ASSERT_CUDA(cuMemsetD32Async(counter, 0, 1, side));
  BeginBody(kIf);
  ASSERT_CUDA(cuMemsetD32Async(counter, 1, 1, inner));
  ASSERT_CUDA(EndBody());
  ASSERT_CUDA(Order(side, outer));
  EXPECT_CAUGHT(Run(), CUDA_ERROR_LAUNCH_FAILED, "race between unordered work");
}

TEST_F(ConditionalTest, ABodyHoldsNoHostFunctionAndItsFailureSpoilsTheGraph) {
  BeginBody(kIf);
  EXPECT_CAUGHT(cuLaunchHostFunc(
                    inner, [](void*) {}, nullptr),
                CUDA_ERROR_INVALID_VALUE, "cannot hold a host function");
  EXPECT_EQ(EndBody(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(End(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(ConditionalTest, NoEdgeLeadsIntoABody) {
  BeginBody(kIf);
  EXPECT_CAUGHT(Order(outer, inner), CUDA_ERROR_STREAM_CAPTURE_MERGE, "another capture");
}

TEST_F(ConditionalTest, AHandleServesOneNode) {
  ASSERT_CUDA(AddNode(kIf));
  EXPECT_CAUGHT(AddNode(kIf), CUDA_ERROR_INVALID_VALUE, "has a node already");
}

TEST_F(ConditionalTest, AHandleWithoutANodeFailsTheInstantiation) {
  ASSERT_CUDA(End());
  EXPECT_CAUGHT(Instantiate(), CUDA_ERROR_INVALID_VALUE, "a conditional handle has no node");
}

TEST_F(ConditionalTest, TheParametersAreChecked) {
  parameters.conditional.size = 2;
  EXPECT_CAUGHT(AddNode(kIf), CUDA_ERROR_NOT_SUPPORTED, "with one body");
  parameters.conditional.size = 1;
  parameters.reserved2 = 1;
  EXPECT_CAUGHT(AddNode(kIf), CUDA_ERROR_INVALID_VALUE, "unused bytes");
  parameters.reserved2 = 0;
  parameters.conditional.ctx = nullptr;
  EXPECT_CAUGHT(AddNode(kIf), CUDA_ERROR_INVALID_CONTEXT, "the context must be");
}

TEST_F(ConditionalTest, AGraphHasOneInstanceAndOwnsItsBodies) {
  BeginBody(kIf);
  ASSERT_CUDA(EndBody());
  ASSERT_CUDA(End());
  ASSERT_CUDA(Instantiate());
  EXPECT_CAUGHT(Instantiate(), CUDA_ERROR_NOT_SUPPORTED, "one instance at a time");
  ASSERT_CUDA(cuGraphExecDestroy(exec));
  EXPECT_CUDA(Instantiate());
  EXPECT_CAUGHT(cuGraphDestroy(body), CUDA_ERROR_INVALID_VALUE, "belongs to a conditional node");
  ASSERT_CUDA(cuGraphDestroy(graph));
  EXPECT_CAUGHT(cuGraphDestroy(body), CUDA_ERROR_INVALID_HANDLE, "was destroyed");
}

TEST_F(ConditionalTest, OnlyAGraphSetsACondition) {
  ASSERT_CUDA(End());
  EXPECT_CAUGHT(Count(5), CUDA_ERROR_INVALID_VALUE, "only a graph's kernels");
}

TEST_F(ConditionalTest, AnOlderDriverLacksThem) {
  const Setting version("GPUSIM_DRIVER", "12020");
  EXPECT_CAUGHT(cuGraphConditionalHandleCreate(&handle, graph, context, 0, 0),
                CUDA_ERROR_NOT_SUPPORTED, "needs CUDA 12.4");
}

}  // namespace
}  // namespace argand::gpusim
