// Where a compiled step's collectives lie in its CUDA graph, as the stand-in sees it.
#include "absl/strings/match.h"

#include "tests/conformance/runner.h"
#include "tests/gpusim/probe.h"
#include "tests/runtime/thread_group.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

// The first bucket has room for the gradients of the last three layers, and the second for the
// rest.
constexpr int kLayers = 7, kLateLayers = 4, kWidth = 192;

absl::StatusOr<Artifact> DeepModel() {
  Program program;
  Tensor x = program.Input("x", DType::kF32, {2, kWidth});
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string name = absl::StrCat("w", layer);
    x = Tanh(Matmul(x, program.Parameter(name, DType::kF32, {kWidth, kWidth}, Normal(0.1))));
  }
  Sgd(Backward(Sum(x)), {.lr = 0.1});
  program.AddEntry("train", {});
  CompileOptions options;
  options.target = DeviceKind::kCuda;
  options.cubins = false;
  options.data_parallel = true;
  return Compile(program, options);
}

TEST(OverlapTest, AnEarlyBucketTravelsBesideTheRestOfTheBackwardPass) {
  gpusim::Probe* const probe = gpusim::Probe::Find();
  if (probe == nullptr) GTEST_SKIP() << "it takes the stand-in's two GPUs";
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, DeepModel());
  probe->Reset();
  ThreadGroup::RunRanks(2, [&](const std::shared_ptr<Group>& group) {
    ASSERT_OK_AND_ASSIGN(const Device device,
                         Device::Open({.kind = DeviceKind::kCuda, .group = group}));
    ASSERT_OK_AND_ASSIGN(Step step, Step::Create(artifact, State(device)));
    ASSERT_OK(step.SetInput("x", GridValues(DType::kF32, {2, kWidth}, group->rank())));
    ASSERT_OK(step.Replay());
    ASSERT_OK(step.Synchronize());
  });
  EXPECT_EQ(probe->Count().graph_launches, 2);
  EXPECT_EQ(probe->Count().kernel_launches, 0);

  const std::vector<gpusim::GraphNode> graph = probe->LastGraph();
  std::vector<size_t> buckets;
  for (size_t node = 0; node < graph.size(); ++node) {
    if (absl::StrContains(graph[node].name, "ncclAllReduce")) buckets.push_back(node);
  }
  // The third is the vote.
  ASSERT_EQ(buckets.size(), 3);
  const size_t early = buckets[0], late = buckets[1];
  EXPECT_TRUE(graph[late].follows[early]);
  int beside = 0;
  for (size_t node = 0; node < graph.size(); ++node) {
    if (node == early || !graph[late].follows[node]) continue;
    EXPECT_FALSE(graph[node].follows[early]) << graph[node].name;
    beside += int{!graph[early].follows[node]};
  }
  // Each layer takes a launch at least.
  EXPECT_GE(beside, kLateLayers);
}

}  // namespace
}  // namespace argand::conformance
