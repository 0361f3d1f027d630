// Two ranks on the stand-in's two GPUs, as threads, with programs written by hand.

#include <latch>

#include "runtime/bound_step.h"
#include "support/status.h"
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

// What w is after that many steps of both ranks.
Array After(int steps) { return Floats({1.0F + 6.0F * steps, 2.0F + 60.0F * steps}); }

// For a wait that is sure to time out.
constexpr Group::Seconds kShortTimeout{0.05};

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

  // Both ranks make one step. Rank 1 then stands still, but alive, until `first` has returned.
  static void WhileRankOneIsStopped(const std::function<void(Rank&)>& first,
                                    const std::function<void(Rank&)>& second,
                                    bool use_graph = true) {
    std::latch has_stopped(1), may_go_on(1), has_ended(1);
    ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
      Rank rank(group, {.use_graph = use_graph});
      EXPECT_OK(rank.step.Replay());
      EXPECT_OK(rank.step.Synchronize());
      if (rank.number == 0) {
        has_stopped.wait();
        group->set_timeout(kShortTimeout);
        first(rank);
        may_go_on.count_down();
        has_ended.wait();
      } else {
        has_stopped.count_down();
        may_go_on.wait();
        group->set_timeout(std::chrono::seconds(20));
        second(rank);
        has_ended.count_down();
      }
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

TEST_F(NcclTest, AfterARankHasEndedTheStateIsThatOfTheLastWholeStep) {
  for (const bool use_graph : {true, false}) {
    AfterRankOneHasEnded(
        [](Rank& rank) {
          absl::Status status = rank.step.Replay();
          status.Update(rank.step.Synchronize());
          EXPECT_THAT(status, FailsWith("rank 1 has ended"));
          EXPECT_EQ(rank.state.Read("w").value(), After(1));
          EXPECT_THAT(rank.step.Replay(), FailsWith("rank 1 has ended"));
          EXPECT_THAT(Step::Create(Finish(Summing()), rank.state, {.aligns_ranks = false}),
                      FailsWith("rank 1 has ended"));
          EXPECT_OK(rank.state.Poll());
          EXPECT_EQ(rank.state.ReadAll().value().at("w"), After(1));
        },
        use_graph);
  }
}

TEST_F(NcclTest, TheFirstReadAfterAFailureReportsIt) {
  AfterRankOneHasEnded([](Rank& rank) {
    EXPECT_THAT(rank.state.Read("w"), FailsWith("rank 1 has ended"));
    EXPECT_EQ(rank.state.Read("w").value(), After(1));
  });
}

// Rank 0 gives up with steps queued. Rank 1 then wakes, and is given whatever an aborted NCCL may
// have sent.
TEST_F(NcclTest, ARankThatStopsTimesOutAndBothKeepTheLastWholeStep) {
  const auto fails_with = [](const std::string& text) {
    return [=](Rank& rank) {
      absl::Status status;
      for (int i = 0; i < 3; ++i) status.Update(rank.step.Replay());
      status.Update(rank.step.Synchronize());
      EXPECT_TRUE(absl::IsAborted(status)) << status;
      EXPECT_THAT(status, FailsWith(text));
      EXPECT_EQ(rank.state.Read("w").value(), After(1));
    };
  };
  int seed = 0;
  for (const std::string leak : {"", "partial", "stale"}) {
    const Setting setting("GPUSIM_NCCL", leak.c_str());
    for (const bool use_graph : {true, false}) {
      SCOPED_TRACE(testing::Message() << leak << " " << use_graph);
      probe_->SetSeed(++seed);
      const auto times_out = fails_with(
          "timed out after 0.05 s of waiting for the other ranks to take part in a step: one has "
          "stopped or is far behind (to wait longer, raise Group::set_timeout)");
      const auto is_cut_off = fails_with(leak.empty() ? "a peer has gone" : "rank has given up");
      WhileRankOneIsStopped(times_out, is_cut_off, use_graph);
    }
  }
}

// As when PyTorch waits for a loss on a stream of its own.
TEST_F(NcclTest, TheTimeoutPassesWhileTheHostIsElsewhere) {
  WhileRankOneIsStopped(
      [](Rank& rank) {
        ASSERT_OK(rank.step.Replay());
        // Poll neither waits nor looks at the clock.
        absl::Status status;
        for (int i = 0; i < 6000 && status.ok(); ++i) {
          std::this_thread::sleep_for(std::chrono::milliseconds(10));
          status = rank.state.Poll();
        }
        EXPECT_THAT(status, FailsWith("timed out"));
        EXPECT_EQ(rank.state.Read("w").value(), After(1));
      },
      [](Rank&) {});
}

TEST_F(NcclTest, TimeWithNoCollectiveInFlightDoesNotCount) {
  WhileRankOneIsStopped(
      [](Rank& rank) {
        std::this_thread::sleep_for(6 * kShortTimeout);
        EXPECT_OK(rank.state.Poll());
        EXPECT_EQ(rank.state.Read("w").value(), After(1));
      },
      [](Rank&) {});
}

TEST_F(NcclTest, AnUpdateThatIgnoresTheFaultFlagRunsButLosesTheStateToAFailure) {
  ProgramBuilder builder = BuilderFor(DeviceKind::kCuda);
  builder.Initialise("w", Floats({1, 2}));
  const schema::Operand w = builder.UpdatedState("w", DType::kF32, {2}), bucket = InArena(0, 8);
  builder.entry().arena_bytes = 256;
  const uint32_t twice = AddKernel(builder, "add", 2, {w, w, Written(bucket)});
  const uint32_t sum =
      builder.AddNode(schema::CollectiveT{.kind = CollectiveKind::Sum, .dtype = schema::DType::F32},
                      {Written(bucket)}, {twice});
  AddKernel(builder, "add", 2, {bucket, bucket, w}, {sum});
  const Artifact artifact = Finish(builder);
  ThreadGroup::RunRanks(2, [&](const GroupPointer& group) {
    const State state(OpenGpu(group).value());
    Step step = Step::Create(artifact, state).value();
    ASSERT_OK(step.Replay());
    EXPECT_EQ(state.Read("w").value(), Floats({8, 16}));
    if (group->rank() == 1) return;
    ASSERT_OK(step.Replay());
    for (int i = 0; i < 2; ++i) EXPECT_THAT(state.Read("w"), FailsWith("the state is lost"));
  });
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
    EXPECT_OK(rank.state.Write("transient.table", table));
    EXPECT_THAT(rank.state.Poll(), FailsWith("rank 1 has ended"));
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
    const absl::Status status = real.Run(collective, dtype, elements);
    if (after_run) after_run();
    return status;
  }
  absl::Status CheckOthers() override { return others; }

  Group& real;
  absl::Status others;
  std::function<void()> after_run;
};

TEST_F(NcclTest, ReportsWhatOnlyNcclNotices) {
  std::latch has_aborted(1);
  ThreadGroup::RunRanks(2, [&](const GroupPointer& real) {
    const auto group = std::make_shared<ScriptedGroup>(*real);
    Rank rank(group);
    ASSERT_OK(rank.state.Replicate());
    if (rank.number == 1) group->others = absl::AbortedError("told to abort");
    if (rank.number == 0) has_aborted.wait();
    ASSERT_OK(rank.step.Replay());
    EXPECT_THAT(rank.state.Read("w"),
                FailsWith(rank.number == 1 ? "told to abort" : "failed in NCCL: a peer has gone"));
    if (rank.number == 1) has_aborted.count_down();
    EXPECT_EQ(rank.state.Read("w").value(), After(0));
  });
}

// Rank 1 stops after its last call of the group, just before NCCL's own blocking call.
TEST_F(NcclTest, JoiningAndConnectingTimeOut) {
  const Setting connecting("GPUSIM_NCCL", "connecting");
  int runs_to_open = 0, runs_to_load = 0;
  const auto open_and_load = [&](const GroupPointer& group, const std::function<void()>& opened) {
    ARGAND_ASSIGN_OR_RETURN(const Device device, OpenGpu(group));
    opened();
    return Step::Create(Finish(Summing()), State(device)).status();
  };
  ThreadGroup::RunRanks(2, [&](const GroupPointer& real) {
    const auto group = std::make_shared<ScriptedGroup>(*real);
    if (group->rank() == 1) {
      EXPECT_OK(open_and_load(group, [] {}));
      return;
    }
    group->after_run = [&] { ++runs_to_load; };
    EXPECT_OK(open_and_load(group, [&] { runs_to_open = runs_to_load; }));
  });
  for (const auto& [last, deed] :
       {std::pair(runs_to_open, "join NCCL"), std::pair(runs_to_load, "connect in NCCL")}) {
    std::latch has_timed_out(1);
    ThreadGroup::RunRanks(2, [&](const GroupPointer& real) {
      const auto group = std::make_shared<ScriptedGroup>(*real);
      group->after_run = [&, runs = 0]() mutable {
        if (++runs != last) return;
        real->rank() == 0 ? group->set_timeout(kShortTimeout) : has_timed_out.wait();
      };
      const absl::Status status = open_and_load(group, [] {});
      EXPECT_FALSE(status.ok());
      // Rank 1's late arrival has freed the call that rank 0 left behind.
      if (group->rank() == 1) return;
      EXPECT_THAT(status, FailsWith(absl::StrCat("of waiting for the other ranks to ", deed)));
      has_timed_out.count_down();
    });
  }
  for (int i = 0; i < 6000 && probe_->LiveAllocations() != allocations_; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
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
