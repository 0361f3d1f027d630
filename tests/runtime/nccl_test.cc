// Two ranks on the stand-in's two GPUs, as threads, with programs written by hand.

#include "runtime/bound_step.h"
#include "tests/gpusim/probe.h"
#include "tests/runtime/test_programs.h"
#include "tests/runtime/thread_group.h"
#include "tests/support/setting.h"
#include "tests/support/status_matchers.h"

namespace argand {
namespace {

using GroupPointer = std::shared_ptr<Group>;
using schema::CollectiveKind;

// With w = {1, 2} at first, train(x, label) adds the sum of all ranks' 2x to w, unless a label is
// bad. It gives y, the sum of all 2x and of rank 0's 3x. The first bucket has a gap.
ProgramBuilder Summing() {
  ProgramBuilder builder = BuilderFor(DeviceKind::kCuda);
  builder.Initialise("w", Floats({1, 2}));
  const schema::Operand w = builder.UpdatedState("w", DType::kF32, {2});
  const schema::Operand x = builder.Input("x", DType::kF32, {2});
  const schema::Operand label = builder.Input("label", DType::kI64, {});
  const schema::Operand y = builder.Output("y", DType::kF32, {2});
  const schema::Operand first = InArena(0, 8), second = InArena(16, 8);
  const schema::Operand twice = InArena(256, 8), thrice = InArena(512, 8);
  builder.entry().arena_bytes = 768;
  builder.entry().fault_sites.push_back(
      std::make_unique<schema::FaultSiteT>(schema::FaultSiteT{.what = "label", .bound = 10}));
  const auto collective = [&](CollectiveKind kind, schema::DType dtype,
                              const schema::Operand& operand, std::vector<uint32_t> after) {
    return builder.AddNode(schema::CollectiveT{.kind = kind, .dtype = dtype}, {Written(operand)},
                           std::move(after));
  };
  const uint32_t a = AddKernel(builder, "add", 2, {x, x, Written(first)});
  const uint32_t b = AddKernel(builder, "add", 2, {x, x, Written(second)});
  const uint32_t sum = collective(CollectiveKind::Sum, schema::DType::F32, InArena(0, 24), {a, b});
  const uint32_t c = AddKernel(builder, "add", 2, {x, x, Written(twice)});
  const uint32_t d = AddKernel(builder, "add", 2, {x, twice, Written(thrice)}, {c});
  const uint32_t copy =
      collective(CollectiveKind::FromFirstRank, schema::DType::U8, thrice, {sum, d});
  const uint32_t check = AddKernel(builder, "check_label", 1, {label, Written(FaultOperand())});
  const uint32_t agree = collective(CollectiveKind::Maximum, schema::DType::I64,
                                    {0, 8, 0, schema::Space::Fault, true}, {copy, check});
  AddKernel(builder, "add", 2, {second, thrice, y}, {copy});
  AddKernel(builder, "update", 2, {first, w, FaultOperand()}, {agree});
  return builder;
}

absl::StatusOr<Device> OpenGpu(const GroupPointer& group, int ordinal = 0) {
  return Device::Open({.kind = DeviceKind::kCuda, .ordinal = ordinal, .group = group});
}

// Rank 0 has x = {1, 10}, and rank 1 has x = {2, 20}.
struct Rank {
  explicit Rank(const GroupPointer& group, const StepOptions& options = {})
      : number(group ? group->rank() : 0), state(OpenGpu(group).value()), step(NewStep(options)) {}

  Step NewStep(const StepOptions& options) const {
    Step made = Step::Create(Finish(Summing()), state, options).value();
    const float x = 1.0F + number;
    EXPECT_OK(made.SetInput("x", Floats({x, 10 * x})));
    EXPECT_OK(made.SetInput("label", Array::Scalar<int64_t>(0)));
    return made;
  }

  int number;
  State state;
  Step step;
};

class NcclTest : public testing::Test {
 protected:
  void SetUp() override {
    if (probe_ == nullptr) GTEST_SKIP() << "it takes the stand-in's two GPUs";
    probe_->Reset();
    allocations_ = probe_->LiveAllocations();
  }

  void TearDown() override {
    if (probe_ == nullptr) return;
    EXPECT_EQ(probe_->LastViolation(), "");
    EXPECT_EQ(probe_->LiveAllocations(), allocations_);
  }

  // Both ranks make one step, and rank 0 starts a second one that rank 1 never makes.
  static void AfterRankOneHasEnded(const std::function<void(Rank&)>& rest, bool use_graph = true) {
    ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
      Rank rank(group, {.use_graph = use_graph});
      ASSERT_OK(rank.step.Replay());
      ASSERT_OK(rank.step.Synchronize());
      if (rank.number == 1) return;
      // Without a graph, the second collective may already notice.
      rank.step.Replay().IgnoreError();
      rest(rank);
    });
  }

  gpusim::Probe* probe_ = gpusim::Probe::Find();
  int64_t allocations_ = 0;
};

TEST_F(NcclTest, SumsAndBroadcastsWithAndWithoutAGraph) {
  for (int seed = 0; seed < 6; ++seed) {
    probe_->SetSeed(seed);
    ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
      Rank rank(group, {.use_graph = seed % 3 != 0});
      for (int i = 0; i < 10; ++i) ASSERT_OK(rank.step.Replay());
      EXPECT_EQ(rank.step.ReadOutput("y").value(), Floats({9, 90}));
      EXPECT_EQ(rank.state.Read("w").value(), Floats({61, 602}));
    });
  }
}

TEST_F(NcclTest, RunsNodeByNodeAndTimed) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    Rank rank(group, {.use_graph = false});
    const size_t nodes = Summing().entry().nodes.size();
    ASSERT_OK(BoundStep::Replay(rank.step, [&](const BoundStep& bound) {
      if (rank.number == 0) return bound.executable.LaunchTimed().status();
      absl::Status status;
      for (size_t node = 0; node < nodes; ++node) status.Update(bound.executable.LaunchNode(node));
      return status;
    }));
    EXPECT_EQ(rank.state.Read("w").value(), Floats({7, 62}));
  });
}

TEST_F(NcclTest, WithoutAGroupCollectivesDoNothing) {
  for (const bool use_graph : {true, false}) {
    Rank alone(nullptr, {.use_graph = use_graph});
    ASSERT_OK(alone.step.Replay());
    EXPECT_EQ(alone.step.ReadOutput("y").value(), Floats({5, 50}));
  }
  EXPECT_EQ(probe_->LibraryCalls("ncclAllReduce"), 0);
}

TEST_F(NcclTest, ARankCanLoadAndCaptureAgainOnItsOwn) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    Rank rank(group);
    ASSERT_OK(rank.step.Replay());
    if (rank.number == 1) rank.step = rank.NewStep({.aligns_ranks = false});
    ASSERT_OK(rank.step.Replay());
    EXPECT_EQ(rank.state.Read("w").value(), Floats({13, 122}));
  });
  // A first run on each rank, and three captures.
  EXPECT_EQ(probe_->LibraryCalls("ncclBroadcast"), 5);
  EXPECT_EQ(probe_->Count().graph_launches, 4);
  EXPECT_EQ(probe_->Count().kernel_launches, 0);
}

TEST_F(NcclTest, ABadIndexOnOneRankMakesBothSkip) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    Rank rank(group);
    ASSERT_OK(rank.step.SetInput("label", Array::Scalar<int64_t>(12 * rank.number)));
    ASSERT_OK(rank.step.Replay());
    EXPECT_THAT(rank.step.Synchronize(),
                FailsWith(rank.number == 1 ? "label 12 is outside" : "on another rank is outside"));
    EXPECT_EQ(rank.state.Read("w").value(), Floats({1, 2}));
    ASSERT_OK(rank.step.SetInput("label", Array::Scalar<int64_t>(0)));
    ASSERT_OK(rank.step.Replay());
    EXPECT_EQ(rank.state.Read("w").value(), Floats({7, 62}));
  });
}

TEST_F(NcclTest, RanksThatPollGoOnAfterTheSameReplay) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    Rank rank(group);
    for (int i = 0; i < 5; ++i) {
      ASSERT_OK(rank.step.SetInput("label", Array::Scalar<int64_t>(i == 1 ? 12 * rank.number : 0)));
      ASSERT_OK(rank.step.Replay());
      absl::Status polled = rank.state.Poll();
      // Rank 0 alone looks until it sees the fault, as one that prints its loss would.
      while (i == 1 && rank.number == 0 && polled.ok()) polled = rank.state.Poll();
      if (i != 1) EXPECT_EQ(absl::IsOutOfRange(polled), i == 2) << i << ": " << polled;
    }
    EXPECT_EQ(rank.state.Read("w").value(), Floats({1 + 3 * 6, 2 + 3 * 60}));
  });
}

TEST_F(NcclTest, AfterARankHasEndedNothingCanBeRead) {
  for (const bool use_graph : {true, false}) {
    AfterRankOneHasEnded(
        [](Rank& rank) {
          EXPECT_THAT(rank.step.ReadOutput("y"), FailsWith("rank 1 has ended"));
          EXPECT_THAT(rank.state.ReadAll(), FailsWith("rank 1 has ended"));
          EXPECT_THAT(rank.step.Replay(), FailsWith("rank 1 has ended"));
          EXPECT_THAT(Step::Create(Finish(Summing()), rank.state, {.aligns_ranks = false}),
                      FailsWith("rank 1 has ended"));
        },
        use_graph);
  }
}

TEST_F(NcclTest, AHostThatNeverReadsLearnsThatARankHasEnded) {
  AfterRankOneHasEnded([](Rank& rank) {
    absl::Status status;
    for (int i = 0; i < 5; ++i) status = rank.step.Replay();
    EXPECT_THAT(status, FailsWith("rank 1 has ended"));
  });
}

TEST_F(NcclTest, NeitherUploadsNorDestructorsBlockOnARankThatHasEnded) {
  AfterRankOneHasEnded([](Rank&) {});
  const Array table(DType::kU8, {9 << 20});
  ProgramBuilder builder = BuilderFor(DeviceKind::kCuda);
  builder.State("transient.table", table.dtype(), table.shape());
  const Artifact artifact = Finish(builder);
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    Rank rank(group);
    ASSERT_OK(rank.state.Replicate());
    if (rank.number == 1) return;
    ASSERT_OK(rank.state.Add(artifact));
    ASSERT_OK(rank.state.Write("transient.table", table));
    ASSERT_OK(rank.step.Replay());
    EXPECT_THAT(rank.state.Write("transient.table", table), FailsWith("rank 1 has ended"));
  });
}

TEST_F(NcclTest, ARankEndsEvenIfNcclWaitsForTheOthersToCloseToo) {
  const Setting lingering("GPUSIM_NCCL", "lingering");
  AfterRankOneHasEnded(
      [](Rank& rank) { EXPECT_THAT(rank.step.Synchronize(), FailsWith("rank 1 has ended")); });
}

// Says of the other ranks only what it is told to.
struct ScriptedGroup final : Group {
  explicit ScriptedGroup(Group& real) : Group(real.rank(), real.size(), real.rank()), real(real) {}
  absl::Status Run(Collective collective, DType dtype, std::span<std::byte> elements) override {
    return real.Run(collective, dtype, elements);
  }
  absl::Status CheckOthers() override { return others; }

  Group& real;
  absl::Status others;
};

TEST_F(NcclTest, ReportsWhatOnlyNcclNotices) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& real) {
    const auto group = std::make_shared<ScriptedGroup>(*real);
    Rank rank(group);
    ASSERT_OK(rank.state.Replicate());
    if (rank.number == 1) group->others = absl::AbortedError("told to abort");
    rank.step.Replay().IgnoreError();
    group->others = absl::OkStatus();
    EXPECT_THAT(rank.state.Read("w"),
                FailsWith(rank.number == 1 ? "told to abort" : "failed in NCCL: a peer has gone"));
  });
}

TEST_F(NcclTest, RefusesDifferentCollectives) {
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    ProgramBuilder builder = Summing();
    builder.entry().nodes[2]->operands[0] = Written(InArena(0, 24 + 4 * group->rank()));
    EXPECT_THAT(
        Step::Create(Finish(builder), State(OpenGpu(group).value()), {.aligns_ranks = false}),
        FailsWith("different collectives"));
  });
}

TEST_F(NcclTest, ARankThatCannotOpenItsGpuFailsAll) {
  const auto expect_all_to_fail = [](int ranks, int ordinal, const std::string& text) {
    ThreadGroup::RunRanks(ranks, [&](const GroupPointer& group) {
      EXPECT_THAT(OpenGpu(group, ordinal), FailsWith(text));
    });
  };
  expect_all_to_fail(3, 0, "rank 2: it needs CUDA device 2, as each rank has its own");
  expect_all_to_fail(2, 1, "rank 1: it needs CUDA device 2");
  {
    const Setting offline("GPUSIM_NCCL", "offline");
    expect_all_to_fail(2, 0, "ncclGetUniqueId failed");
  }
  const Setting one_gpu("GPUSIM_ONLY_GPU", "1");
  expect_all_to_fail(2, 0, "ranks 0 and 1 have the same GPU");
}

}  // namespace
}  // namespace argand
