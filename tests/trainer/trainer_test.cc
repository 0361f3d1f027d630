#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "support/file.h"
#include "tests/conformance/runner.h"
#include "tests/gpusim/probe.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

// A classifier with dropout, batch-norm statistics and a complex parameter, on 45 examples.
absl::StatusOr<Trainer> Classifier(TrainerOptions options, int64_t bad_example = -1) {
  Program program({.seed = 3});
  const Linear first(program, "first", 4, 6), second(program, "second", 6, 17);
  const BatchNorm norm(program, "norm", 6);
  const Variable gain = program.Parameter("gain", kC64, {6}, Normal(1));
  const auto train = [&](const Batch& batch) -> NamedTensors {
    const Tensor hidden = Dropout(Abs(gain * norm(first(batch.Get("x")), true)), 0.25);
    const Tensor loss = CrossEntropy(second(hidden), batch.Get("label"));
    AdamW(Backward(loss), {.lr = 0.02, .schedule = WarmUp(10, CosineDecay(200))});
    return {{"loss", loss}};
  };
  NamedArrays data = {{"x", GridValues(kF32, {45, 4}, 1)}, {"label", GridValues(kI64, {45}, 2)}};
  if (bad_example >= 0) data["label"].values<int64_t>()[bad_example] = 99;
  options.batch_size = 8;
  options.progress_bar = false;
  return Trainer::Create(program, train, data, options);
}

NamedArrays Saved(const Trainer& trainer) {
  const ScratchDirectory scratch;
  EXPECT_OK(trainer.Save(scratch / "state"));
  return ReadSafetensors(scratch / "state").value();
}

class TrainerTest : public testing::TestWithParam<Engine> {
 protected:
  TrainerTest() {
    options.device.kind = GetParam() == Engine::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu;
    options.on_step = [this](Trainer&, const TrainingReport& report) { steps.push_back(report); };
  }

  // Reports the mean of each batch of 1, 2, ... 6, and sums them in "total".
  absl::StatusOr<Trainer> Averager() {
    Program program;
    const Variable total = program.Buffer("total", Array::Scalar(0.0F));
    const NamedArrays data = {{"x", Array::Of<float>({6}, {1, 2, 3, 4, 5, 6})}};
    options.batch_size = 4;
    options.evaluation_data = data;
    options.evaluate = [=](const Batch& batch) -> NamedTensors {
      return {{"share", Mean(batch.Get("x") / total)}};
    };
    const auto train = [&](const Batch& batch) -> NamedTensors {
      total.Assign(total + Sum(batch.Get("x")));
      return {{"mean", Mean(batch.Get("x"))}};
    };
    return Trainer::Create(program, train, data, options);
  }

  TrainerOptions options;
  std::vector<TrainingReport> steps;
  ScratchDirectory scratch;
};

INSTANTIATE_TEST_SUITE_P(, TrainerTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(TrainerTest, AShortLastBatchIsLoggedAndEvaluationSharesTheState) {
  options.shuffle = false;
  options.loss_log = scratch / "log.csv";
  std::vector<TrainingReport> epochs;
  options.on_epoch = [&](Trainer&, const TrainingReport& report) { epochs.push_back(report); };
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Averager());
  testing::internal::CaptureStderr();
  ASSERT_OK(trainer.Fit(2));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::ContainsRegex("epoch 2 .=+. 2/2  mean 3.5"));
  EXPECT_EQ(*ReadFile(options.loss_log), "step,epoch,mean\n1,1,2.5\n2,1,5.5\n3,2,2.5\n4,2,5.5\n");
  ASSERT_EQ(epochs.size(), 2);
  EXPECT_EQ(epochs[1].metrics.at("mean"), 3.5);
  EXPECT_NEAR(epochs[1].evaluation.at("share"), 3.5 / 42, 1e-7);
}

TEST_P(TrainerTest, ShufflingVisitsEachExampleOnceInANewOrder) {
  options.progress_bar = false;
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Averager());
  ASSERT_OK(trainer.Fit(8));
  EXPECT_EQ(trainer.state().Read("total")->at(0), 8.0 * 21);
  std::set<double> firsts;
  for (size_t i = 0; i < steps.size(); i += 2) firsts.insert(steps[i].metrics.at("mean"));
  EXPECT_GT(firsts.size(), 2);
}

TEST_P(TrainerTest, DroppingTheLastBatchAndStoppingEarly) {
  options = {.shuffle = false, .drop_last = true, .device = options.device, .progress_bar = false};
  options.on_epoch = [](Trainer& trainer, const TrainingReport& report) {
    if (report.epoch == 3) trainer.Stop();
  };
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Averager());
  ASSERT_OK(trainer.Fit(100));
  EXPECT_EQ(trainer.state().Read("total")->at(0), 3.0 * 10);
}

TEST_P(TrainerTest, HostDataTrainsAsResidentDataDoes) {
  ASSERT_OK_AND_ASSIGN(Trainer resident, Classifier(options));
  options.data_on_device = false;
  ASSERT_OK_AND_ASSIGN(Trainer streamed, Classifier(options));
  ASSERT_OK(resident.Fit(10));
  EXPECT_LT(steps.back().metrics.at("loss"), steps.front().metrics.at("loss"));
  ASSERT_OK(streamed.Fit(10));
  EXPECT_TRUE(Saved(streamed) == Saved(resident));
}

TEST_P(TrainerTest, ABadLabelLosesOnlyItsBatch) {
  options.shuffle = false;
  ASSERT_OK_AND_ASSIGN(Trainer clean, Classifier(options));
  ASSERT_OK(clean.TrainSteps(2));
  NamedArrays expected = Saved(clean);
  expected["data.position"] = Array::Scalar<int64_t>(24);
  for (bool data_on_device : {true, false}) {
    options.data_on_device = data_on_device;
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Classifier(options, /*bad_example=*/20));
    EXPECT_THAT(trainer.Fit(1),
                testing::AllOf(FailsWith("step 3: "), FailsWith("cross_entropy: label 99")));
    EXPECT_TRUE(Saved(trainer) == expected);
    ASSERT_OK(trainer.Fit(1));
    EXPECT_EQ(trainer.state().Read("gain.step")->at(0), 5.0);
  }
}

TEST_P(TrainerTest, ANewProcessResumesToTheSameBits) {
  // The process that runs the statement starts afresh, and finds the files by this variable.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("ARGAND_TEST_RUN", (scratch / "run").c_str(), /*overwrite=*/0);
  const std::string run = std::getenv("ARGAND_TEST_RUN");
  TrainerOptions logged = options;
  logged.checkpoint = run + ".safetensors";
  logged.loss_log = run + ".csv";
  EXPECT_EXIT(_exit(Classifier(logged)->TrainSteps(50).ok() ? 0 : 1), testing::ExitedWithCode(0),
              "");
  unsetenv("ARGAND_TEST_RUN");
  logged.seed = 77;  // The checkpoint's own seed overrules this.
  ASSERT_OK_AND_ASSIGN(Trainer resumed, Classifier(logged));
  ASSERT_OK(resumed.Load(logged.checkpoint));
  ASSERT_OK(resumed.TrainSteps(50));

  options.loss_log = scratch / "whole.csv";
  ASSERT_OK_AND_ASSIGN(Trainer whole, Classifier(options));
  ASSERT_OK(whole.TrainSteps(100));
  EXPECT_TRUE(Saved(resumed) == Saved(whole));
  EXPECT_EQ(*ReadFile(logged.loss_log), *ReadFile(options.loss_log));
}

TEST_P(TrainerTest, CheckpointsComePeriodically) {
  options.checkpoint = scratch / "last.safetensors";
  options.checkpoint_every = 4;
  std::vector<double> saved;
  options.on_step = [&](Trainer&, const TrainingReport& report) {
    if (report.step % 4 == 1 && report.step > 1)
      saved.push_back(ReadSafetensors(options.checkpoint)->at("gain.step").at(0).real());
  };
  ASSERT_OK(Classifier(options)->TrainSteps(10));
  EXPECT_THAT(saved, testing::ElementsAre(4, 8));
}

TEST_P(TrainerTest, PathsAreCheckedBeforeTheFirstStep) {
  const auto fit = [&](const std::string& checkpoint, const std::string& log) {
    options.checkpoint = checkpoint;
    options.loss_log = log;
    return Averager()->Fit(1);
  };
  EXPECT_THAT(fit(scratch / "missing/state", ""), FailsWith("missing/state: No such file"));
  EXPECT_THAT(fit("", scratch.path()), FailsWith("Is a directory"));
  EXPECT_THAT(fit(scratch / "one", scratch / "./one"), FailsWith("name one file"));
  EXPECT_TRUE(steps.empty());
}

TEST_P(TrainerTest, ASignalEndsTheProcessOnceTheStepIsSaved) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("ARGAND_TEST_RUN", (scratch / "run").c_str(), /*overwrite=*/0);
  options.checkpoint = std::getenv("ARGAND_TEST_RUN");
  options.on_step = [](Trainer&, const TrainingReport& report) {
    if (report.step == 6) std::raise(SIGTERM);
  };
  EXPECT_EXIT(Classifier(options)->Fit(100).IgnoreError(), testing::KilledBySignal(SIGTERM), "");
  unsetenv("ARGAND_TEST_RUN");
  // The epoch's six steps are reported together, and the signal is seen after one more.
  ASSERT_OK_AND_ASSIGN(const NamedArrays saved, ReadSafetensors(options.checkpoint));
  EXPECT_EQ(saved.at("gain.step"), Array::Scalar<int64_t>(7));
  EXPECT_EQ(saved.at("data.position"), Array::Scalar<int64_t>(45 + 8));
}

TEST_P(TrainerTest, ASignalThatTheProgramHandlesIsLeftToIt) {
  static int handled;
  handled = 0;
  const auto before = std::signal(SIGTERM, [](int) { ++handled; });
  options.checkpoint = scratch / "state";
  options.on_step = [](Trainer&, const TrainingReport&) { std::raise(SIGTERM); };
  EXPECT_OK(Averager()->Fit(2));
  EXPECT_EQ(handled, 4);
  std::signal(SIGTERM, before);
}

TEST_P(TrainerTest, TiedWeightsLoadAndExtraTensorsAreSavedAgain) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Averager());
  NamedArrays expected = Saved(trainer);
  expected["total"] = Array::Scalar(5.0F);
  expected["head"] = Array::Scalar<uint8_t>(9);
  RawTensors stored;
  for (const auto& [name, value] : expected) {
    stored[name == "total" ? "twin" : name] = RawTensor::Of(value);
  }
  ASSERT_OK(WriteRawSafetensors(scratch / "tied", stored, {{"total", "twin"}}));
  ASSERT_OK(trainer.Load(scratch / "tied"));
  EXPECT_TRUE(Saved(trainer) == expected);
}

TEST_P(TrainerTest, ACheckpointLoadsOnAnotherDeviceAndPrecisionWithStepAsAFloat) {
  ASSERT_OK_AND_ASSIGN(Trainer source, Classifier({}));
  ASSERT_OK(source.TrainSteps(7));
  NamedArrays stored = Saved(source);
  stored["gain.step"] = Array::Scalar(7.0F);
  stored["first.bias.step"] = Array::Scalar(7.0);
  stored["norm.bias.step"] = Array::Scalar<int32_t>(7);
  ASSERT_OK(WriteSafetensors(scratch / "state", stored));

  options.precision = Precision::k64;
  ASSERT_OK_AND_ASSIGN(Trainer wide, Classifier(options));
  ASSERT_OK(wide.Fit(1));
  gpusim::Probe* probe = gpusim::Probe::Find();
  if (probe != nullptr) probe->Reset();
  ASSERT_OK(wide.Load(scratch / "state"));
  ASSERT_OK(wide.TrainSteps(1));
  if (probe != nullptr) EXPECT_EQ(probe->Count().captures, 0);
  ASSERT_OK(source.TrainSteps(1));
  EXPECT_TRUE(Agrees(Saved(wide).at("gain"), *Saved(source).at("gain").ConvertTo(kC128), 1e-5));
  EXPECT_EQ(Saved(wide).at("gain.step"), Array::Scalar<int64_t>(8));
}

TEST_P(TrainerTest, ARefusedCheckpointChangesNothing) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Classifier(options));
  const NamedArrays fresh = Saved(trainer);
  ASSERT_OK(trainer.TrainSteps(1));
  const NamedArrays trained = Saved(trainer);
  const std::string path = scratch / "bad.safetensors";
  const auto load = [&](const std::string& name, const std::optional<Array>& value) {
    NamedArrays stored = fresh;
    stored.erase(name);
    if (value) stored[name] = *value;
    return WriteSafetensors(path, stored).ok() ? trainer.Load(path) : absl::OkStatus();
  };
  EXPECT_THAT(load("second.weight", {}),
              FailsWith("bad.safetensors: tensor 'second.weight' is missing"));
  EXPECT_THAT(load("second.bias", Array(kF32, {3})),
              FailsWith("'second.bias' is f32[3], but the state is f32[17]"));
  EXPECT_THAT(load("second.bias", Array(kC64, {17})), FailsWith("the imaginary parts"));
  EXPECT_THAT(load("gain.step", Array::Scalar(0.5F)), FailsWith("'gain.step': 0.5 is no i64"));
  EXPECT_THAT(load("data.position", Array::Scalar<int64_t>(3)), FailsWith("no batch of 8 begins"));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THAT(trainer.Load(path), FailsWith("bad.safetensors"));
  EXPECT_TRUE(Saved(trainer) == trained);
}

TEST_P(TrainerTest, RunsOnTwoThreadsAndDevicesLeaveEachOtherAlone) {
  options.on_step = nullptr;
  const auto train = [](const TrainerOptions& where) {
    Trainer trainer = Classifier(where).value();
    EXPECT_OK(trainer.Fit(3));
    return Saved(trainer);
  };
  const NamedArrays alone = train(options);
  TrainerOptions elsewhere = options;
  elsewhere.device.ordinal = 1;
  if (!Device::Open(elsewhere.device).ok()) elsewhere = options;
  NamedArrays other;
  std::thread thread([&] { other = train(elsewhere); });
  EXPECT_TRUE(train(options) == alone);
  thread.join();
  EXPECT_TRUE(other == alone);
}

TEST_P(TrainerTest, MistakesAreNamed) {
  const auto create = [&](const NamedArrays& data, const std::string& column) {
    return Trainer::Create(
        Program(), [&](const Batch& batch) -> NamedTensors { return {{"m", batch.Get(column)}}; },
        data, options);
  };
  const Array five(kF32, {5});
  EXPECT_THAT(create({{"x", five}, {"y", Array(kF32, {4})}}, "x"),
              FailsWith("'x' has 5 examples, but 'y' has 4"));
  EXPECT_THAT(create({{"x", Array(kF32, {0})}}, "x"), FailsWith("0 examples make no batch"));
  EXPECT_THAT(create({{"x", five}}, "z"), FailsWith("batch: the data has no 'z', only 'x'"));
  EXPECT_THAT(create({{"x", five}}, "x"), FailsWith("'m' must be one real number, but is f32[5]"));
}

TEST(CheckpointTest, AProcessKilledWhileSavingLeavesAWholeFile) {
  Program program;
  const Variable x = program.Buffer("x", kF32, {1 << 20}, Zeros());
  x.Assign(x + 1);
  program.AddEntry("step", {});
  State state(Device::Open({.threads = 1}).value());
  ASSERT_OK_AND_ASSIGN(Step step, Step::Create(Compile(program).value(), state));
  const ScratchDirectory scratch;
  const std::string path = scratch / "state.safetensors";
  ASSERT_OK(SaveCheckpoint(state, path));
  for (int kill_after = 1; kill_after < 60; kill_after += 7) {
    const pid_t child = fork();
    if (child == 0) {
      while (step.Replay().ok() && SaveCheckpoint(state, path).ok()) {
      }
      _exit(1);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(kill_after));
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));
    ASSERT_OK(LoadCheckpoint(state, path));
    EXPECT_EQ(state.Read("x")->at(0), state.Read("x")->at((1 << 20) - 1));
  }
}

}  // namespace
}  // namespace argand::conformance
