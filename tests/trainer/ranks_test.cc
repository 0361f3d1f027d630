// Data-parallel training, with the ranks as threads.
#include "support/file.h"
#include "tests/conformance/runner.h"
#include "tests/runtime/thread_group.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

// Makes a trainer from options that name its device, on a rank or alone.
using Maker = std::function<absl::StatusOr<Trainer>(TrainerOptions, int rank)>;

// A real or a complex regression on 21 examples, in batches of 8, 8 and 5. Each rank would start
// from other weights.
Maker Regression(DType dtype) {
  return [=](TrainerOptions options, int rank) {
    Program program({.seed = 3U + rank});
    const Variable first = program.Parameter("first", dtype, {4, 6}, Normal(0.5));
    const Variable second = program.Parameter("second", dtype, {6, 2}, Normal(0.5));
    const auto train = [&](const Batch& batch) -> NamedTensors {
      const Tensor error =
          Abs(Matmul(Sin(Matmul(batch.Get("x"), first) / 4), second) - batch.Get("y"));
      const Tensor loss = Mean(error * error);
      Sgd(ClipByNorm(Backward(loss), 0.5), {.lr = 0.1, .momentum = 0.9});
      return {{"loss", loss}};
    };
    options.batch_size = 8;
    const NamedArrays data = {{"x", GridValues(dtype, {21, 4}, 1)},
                              {"y", GridValues(dtype, {21, 2}, 2)}};
    return Trainer::Create(program, train, data, options);
  };
}

// One step of `train` on a batch with an example for each rank, in their order.
Maker OneStep(const Array& examples, const std::function<void(Program&, const Tensor&)>& train) {
  return [=](TrainerOptions options, int) {
    Program program;
    options.shuffle = false;
    const auto build = [&](const Batch& batch) {
      train(program, batch.Get("x"));
      return NamedTensors();
    };
    return Trainer::Create(program, build, {{"x", examples}}, options);
  };
}

class RanksTest : public testing::TestWithParam<Engine> {
 protected:
  RanksTest() {
    options.device = {.kind = GetParam() == Engine::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu,
                      .threads = 2};
    options.progress_bar = false;
    options.data_parallel = true;
  }

  void OnRanks(int count, const Maker& make, const std::function<void(Trainer&)>& use) {
    ThreadGroup::RunRanks(count, [&](const std::shared_ptr<Group>& group) {
      TrainerOptions own = options;
      own.device.group = group;
      ASSERT_OK_AND_ASSIGN(Trainer trainer, make(own, group->rank()));
      use(trainer);
    });
  }

  // The state after `use`, which must have the same bits on each rank.
  NamedArrays StateAfter(int count, const Maker& make, const std::function<void(Trainer&)>& use) {
    const auto path = [&](int rank) { return scratch / absl::StrCat("rank", rank); };
    OnRanks(count, make, [&](Trainer& trainer) {
      use(trainer);
      EXPECT_OK(trainer.Save(path(trainer.rank())));
    });
    for (int rank = 1; rank < count; ++rank) EXPECT_EQ(ReadFile(path(rank)), ReadFile(path(0)));
    return ReadSafetensors(path(0)).value_or(NamedArrays());
  }

  static auto Steps(int64_t count) {
    return [=](Trainer& trainer) { EXPECT_OK(trainer.TrainSteps(count)); };
  }

  static void ExpectNear(const NamedArrays& actual, const NamedArrays& expected, double tolerance) {
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto& [name, array] : expected) {
      for (int64_t i = 0; i < array.size(); ++i)
        ASSERT_LE(std::abs(actual.at(name).at(i) - array.at(i)), tolerance) << name;
    }
  }

  TrainerOptions options;
  ScratchDirectory scratch;
};

INSTANTIATE_TEST_SUITE_P(, RanksTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(RanksTest, TheMeanOfComplexGradientsIsTakenByParts) {
  // The gradient of Re(conj(x) w) is x.
  const auto train = [](Program& program, const Tensor& x) {
    const Variable w = program.Parameter("w", kC64, {1}, Zeros());
    w.Assign(Grad(Sum(Real(Conj(x) * w)), w));
  };
  const Array x = Array::Of<C64>({2}, {{1, 2}, {3, 6}});
  EXPECT_EQ(StateAfter(2, OneStep(x, train), Steps(1))["w"].at(0), C128(2, 4));
}

TEST_P(RanksTest, TwoRanksFollowOneProcessThroughEvenAndUnevenBatches) {
  for (const auto [dtype, on_device] : {std::pair(kF64, true), {kC128, false}}) {
    options.data_on_device = on_device;
    options.loss_log = scratch / "log.csv";
    std::array<std::vector<double>, 2> losses;
    options.on_step = [&](Trainer& trainer, const TrainingReport& report) {
      losses[trainer.rank()].push_back(report.metrics.at("loss"));
    };
    const NamedArrays alone = StateAfter(1, Regression(dtype), Steps(7));
    const std::vector<double> expected = std::exchange(losses[0], {});
    ExpectNear(StateAfter(2, Regression(dtype), Steps(7)), alone, 1e-12);
    EXPECT_EQ(losses[0], losses[1]);
    EXPECT_THAT(losses[0], testing::Pointwise(testing::DoubleNear(1e-12), expected));
  }
}

TEST_P(RanksTest, CollectivesMayWaitForOthersInTheForwardAndTheBackwardPass) {
  // Two optimizers in turn, the second with accumulation, on features that are centred over the
  // whole batch inside a recomputed part.
  const Maker make = [](TrainerOptions options, int) {
    Program program;
    const Variable a = program.Parameter("a", kF64, {4, 4}, Normal(0.5));
    const Variable b = program.Parameter("b", kF64, {4, 4}, Normal(0.5));
    const auto train = [&](const Batch& batch) -> NamedTensors {
      const auto loss = [&] {
        const auto centred = [&](const Tensor& x) {
          const Tensor hidden = Sin(Matmul(x, a));
          return Tanh(hidden - MeanOverRanks(Mean(hidden, 0)));
        };
        return Mean(Cos(Matmul(Recomputed(batch.Get("x"), centred), b) + 1));
      };
      Sgd(Backward(loss(), {a}), {.lr = 0.5, .name = "first"});
      Accumulate(Backward(loss(), {b}), 2, [](const Gradients& mean) { Sgd(mean, {.lr = 0.5}); });
      return {};
    };
    options.batch_size = 6;
    return Trainer::Create(program, train, {{"x", GridValues(kF64, {12, 4}, 1)}}, options);
  };
  ExpectNear(StateAfter(2, make, Steps(5)), StateAfter(1, make, Steps(5)), 1e-12);
}

TEST_P(RanksTest, ACheckpointResumesAtAnotherWorldSize) {
  const NamedArrays alone = StateAfter(1, Regression(kF64), Steps(8));
  options.checkpoint = scratch / "checkpoint";
  OnRanks(2, Regression(kF64), Steps(4));
  // The stand-in has two GPUs. Of six ranks, one has no example in the last batch.
  const int ranks = GetParam() == Engine::kCuda ? 1 : 6;
  const auto resume = [&](Trainer& trainer) {
    EXPECT_THAT(trainer.Load(scratch / "absent"), FailsWith("absent"));
    EXPECT_OK(trainer.Load(options.checkpoint));
    EXPECT_OK(trainer.TrainSteps(4));
  };
  ExpectNear(StateAfter(ranks, Regression(kF64), resume), alone, 1e-12);
}

TEST_P(RanksTest, ADerivativeInsideTheLossIsEachRanksOwn) {
  // One inner step on (w - x)² / 2 from w = 0 gives v = x / 2.
  const auto train = [](Program& program, const Tensor& x) {
    const Variable w = program.Parameter("w", kF64, {1}, Zeros());
    const Tensor v = w - Grad(Sum((w - x) * (w - x)) / 2, w) / 2;
    w.Assign(Grad(Sum(v * v * x), w));
  };
  // d(v² x)/dw = x² / 2, whose mean over 1 and 3 is 2.5. With v = 1 on both it would be 2.
  EXPECT_EQ(StateAfter(2, OneStep(Array::Of<double>({2}, {1, 3}), train), Steps(1))["w"].at(0),
            2.5);
}

TEST_P(RanksTest, StateThatWouldDifferIsRankZeros) {
  const auto train = [](Program& program, const Tensor& x) {
    const Variable w = program.Parameter("w", kF32, {1}, Zeros());
    program.Buffer("seen", kF32, {1}, Zeros()).Assign(x);
    Sgd(Backward(Sum(w * x)), {.lr = 1});
  };
  NamedArrays state = StateAfter(2, OneStep(Array::Of<float>({2}, {5, 7}), train), Steps(1));
  EXPECT_EQ(state["seen"].at(0), 5.0);
  EXPECT_EQ(state["w"].at(0), -6.0);
}

TEST_P(RanksTest, RanksDrawDifferentMasks) {
  // Where just one of the two keeps an element, the mean of its gradients 2 and 0 is 1.
  const auto train = [](Program& program, const Tensor& x) {
    const Variable w = program.Parameter("w", kF32, {1000}, Zeros());
    w.Assign(Grad(Sum(Dropout(w * x, 0.5)), w));
  };
  NamedArrays state = StateAfter(2, OneStep(Array::Of<float>({2}, {1, 1}), train), Steps(1));
  EXPECT_NEAR(std::ranges::count(state["w"].values<float>(), 1.0F), 500, 60);
}

TEST_P(RanksTest, AStepThatOneRankWouldSkipIsSkippedByAll) {
  for (const auto [limit, expected] : {std::pair(6, 0.0), {8, -6.0}}) {
    const auto train = [limit](Program& program, const Tensor& x) {
      const Variable w = program.Parameter("w", kF32, {1}, Zeros());
      SkipUnless(Sum(x) < limit);
      Sgd(Backward(Sum(w * x)), {.lr = 1});
    };
    const Maker make = OneStep(Array::Of<float>({2}, {5, 7}), train);
    EXPECT_EQ(StateAfter(2, make, Steps(1))["w"].at(0), expected);
  }
}

TEST_P(RanksTest, ABadIndexOnOneRankStopsTheStepOnAll) {
  const auto train = [](Program& program, const Tensor& x) {
    const Variable w = program.Parameter("w", kF32, {3}, Zeros());
    Sgd(Backward(Sum(IndexSelect(w, 0, x))), {.lr = 1});
  };
  const auto fail = [](Trainer& trainer) {
    EXPECT_THAT(trainer.TrainSteps(1),
                FailsWith(trainer.rank() == 1 ? "9 is outside" : "on another rank is outside"));
  };
  EXPECT_EQ(StateAfter(2, OneStep(Array::Of<int64_t>({2}, {0, 9}), train), fail)["w"].at(0), 0.0);
}

TEST_P(RanksTest, OneRankStopsAll) {
  options.on_epoch = [](Trainer& trainer, const TrainingReport&) {
    if (trainer.rank() == 1) trainer.Stop();
  };
  const auto fit = [](Trainer& trainer) { EXPECT_OK(trainer.Fit(100)); };
  EXPECT_EQ(StateAfter(2, Regression(kF32), fit)["data.position"].at(0), 21.0);
}

TEST_P(RanksTest, DifferentProgramsAreRefusedOnEveryRank) {
  ThreadGroup::RunRanks(2, [&](const std::shared_ptr<Group>& group) {
    const auto train = [&](Program& program, const Tensor& x) {
      const Variable w = program.Parameter("w", kF32, {1}, Zeros());
      Sgd(Backward(Sum(group->rank() == 0 ? Sin(w * x) : Cos(w * x))), {.lr = 1});
    };
    TrainerOptions own = options;
    own.device.group = group;
    EXPECT_THAT(OneStep(Array::Of<float>({2}, {5, 7}), train)(own, 0),
                FailsWith("rank 1 has a different program"));
  });
}

TEST_P(RanksTest, ARankThatEndsLeavesTheOthersAnErrorAndAWholeCheckpoint) {
  const NamedArrays expected = StateAfter(2, Regression(kF32), Steps(2));
  options.checkpoint = scratch / "checkpoint";
  OnRanks(2, Regression(kF32), [](Trainer& trainer) {
    EXPECT_OK(trainer.TrainSteps(2));
    if (trainer.rank() == 0) EXPECT_THAT(trainer.TrainSteps(5), FailsWith("ended"));
  });
  ASSERT_OK_AND_ASSIGN(const NamedArrays kept, ReadSafetensors(options.checkpoint));
  ExpectNear(kept, expected, 0);
}

TEST_P(RanksTest, StepsBeforeARankEndsReachTheCheckpointAndTheLog) {
  options.data_on_device = false;
  options.loss_log = scratch / "whole";
  const NamedArrays expected = StateAfter(2, Regression(kF32), Steps(1));
  options.checkpoint = scratch / "checkpoint";
  options.loss_log = scratch / "log";
  ThreadGroup::RunRanks(2, [&](const std::shared_ptr<Group>& group) {
    TrainerOptions own = options;
    own.device.group = group;
    // Rank 1 fails after its first step, and so makes none of the calls that follow a report.
    own.on_step = [&](Trainer& trainer, const TrainingReport&) {
      if (trainer.rank() == 1) throw std::runtime_error("");
    };
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Regression(kF32)(own, group->rank()));
    if (trainer.rank() == 0) EXPECT_THAT(trainer.TrainSteps(5), FailsWith("ended"));
    if (trainer.rank() == 1) EXPECT_THROW(trainer.TrainSteps(1).IgnoreError(), std::runtime_error);
  });
  ASSERT_OK_AND_ASSIGN(const NamedArrays kept, ReadSafetensors(options.checkpoint));
  ExpectNear(kept, expected, 0);
  EXPECT_EQ(ReadFile(options.loss_log), ReadFile(scratch / "whole"));
}

// ctest also runs this under each launcher, and says in RANKS how many processes that starts.
TEST_P(RanksTest, TheLaunchedProcessesFollowOne) {
  const char* const ranks = std::getenv("RANKS");
  ASSERT_OK_AND_ASSIGN(const std::shared_ptr<Group> group, JoinMpi());
  ASSERT_EQ(group ? group->size() : 1, ranks != nullptr ? std::stoi(ranks) : 1);
  const auto trained = [&](bool data_parallel) {
    options.data_parallel = data_parallel;
    // Only rank 0 starts from the weights that a process alone has.
    Trainer trainer = Regression(kF64)(options, data_parallel && group ? group->rank() : 0).value();
    EXPECT_OK(trainer.TrainSteps(4));
    EXPECT_EQ(trainer.rank(), data_parallel && group ? group->rank() : 0);
    return NamedArrays{{"first", trainer.state().Read("first").value()}};
  };
  ExpectNear(trained(true), trained(false), 1e-12);
}

}  // namespace
}  // namespace argand::conformance
