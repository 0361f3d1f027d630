// Fits a complex-valued equalizer, then trains a classifier on Fashion-MNIST.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"

#include "argand/argand.h"
#include "argand/progress_bar.h"
#include "examples/fashion_mnist.h"
#include "examples/models.h"
#include "support/status.h"

namespace argand::examples {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kBatch = 64;
constexpr int64_t kEvaluationBatch = 1000;
constexpr int kEpochs = 5;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

absl::StatusOr<Device> OpenBestDevice() {
  absl::StatusOr<Device> gpu = Device::Open({.kind = DeviceKind::kCuda});
  if (gpu.ok()) return gpu;
  std::cout << "No GPU: " << gpu.status().message() << "\n";
  return Device::Open();
}

absl::StatusOr<Artifact> CompileAndSay(const Program& program, const Device& device) {
  const Clock::time_point start = Clock::now();
  ARGAND_ASSIGN_OR_RETURN(Artifact artifact, Compile(program, CompileOptions::For(device)));
  std::cout << absl::StrFormat("compiled in %.0f ms; a training step has %d nodes\n",
                               MillisecondsSince(start),
                               artifact.signature().entries.front().node_count);
  return artifact;
}

absl::Status Replay(Step& step, const NamedArrays& inputs) {
  for (const auto& [name, value] : inputs) ARGAND_RETURN_IF_ERROR(step.SetInput(name, value));
  return step.Replay();
}

absl::StatusOr<double> ReadLoss(const Step& step) {
  ARGAND_ASSIGN_OR_RETURN(const Array loss, step.ReadOutput("loss"));
  return loss.at(0).real();
}

absl::Status FitEqualizer(const Device& device) {
  std::cout << "\nA complex64 radio equalizer, under complex Adam\n" << std::flush;
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact, CompileAndSay(Equalizer(), device));
  ARGAND_ASSIGN_OR_RETURN(Step train, Step::Create(artifact, State(device)));
  Random random(1);
  for (int step = 1, next_report = 1; step <= 1024; ++step) {
    ARGAND_RETURN_IF_ERROR(Replay(train, EqualizerBatch(random)));
    if (step < next_report) continue;
    ARGAND_ASSIGN_OR_RETURN(const double loss, ReadLoss(train));
    std::cout << absl::StrFormat("step %4d  loss %.4f\n", step, loss);
    next_report *= 4;
  }
  return absl::OkStatus();
}

// Returns the mean time of a step in milliseconds. The last batch is filled up from the first.
absl::StatusOr<double> TrainEpoch(Step& train, const FashionMnist& data, const std::string& label) {
  // Reading the loss waits for the device, so it is only sampled.
  constexpr int64_t kStepsPerSample = 16;
  const int64_t steps = (data.size() + kBatch - 1) / kBatch;
  const ProgressBar bar(std::cout, isatty(STDOUT_FILENO) != 0, label, steps);
  const Clock::time_point start = Clock::now();
  double losses = 0;
  int64_t samples = 0;
  for (int64_t done = 1; done <= steps; ++done) {
    const int64_t first = (done - 1) * kBatch;
    ARGAND_RETURN_IF_ERROR(train.SetInput("images", data.Images(first, kBatch)));
    ARGAND_RETURN_IF_ERROR(train.SetInput("labels", data.Labels(first, kBatch)));
    ARGAND_RETURN_IF_ERROR(train.Replay());
    if (done % kStepsPerSample != 0 && done != steps) continue;
    ARGAND_ASSIGN_OR_RETURN(const double loss, ReadLoss(train));
    losses += loss;
    bar.Show(done, absl::StrFormat("loss %.3f", losses / ++samples));
  }
  return MillisecondsSince(start) / steps;
}

absl::StatusOr<double> Accuracy(Step& evaluate, const FashionMnist& data) {
  int64_t correct = 0;
  for (int64_t first = 0; first < data.size(); first += kEvaluationBatch) {
    ARGAND_RETURN_IF_ERROR(Replay(evaluate, {{"images", data.Images(first, kEvaluationBatch)}}));
    ARGAND_ASSIGN_OR_RETURN(const Array predictions, evaluate.ReadOutput("predictions"));
    const Array labels = data.Labels(first, std::min(kEvaluationBatch, data.size() - first));
    for (int64_t i = 0; i < labels.size(); ++i) correct += predictions.at(i) == labels.at(i);
  }
  return static_cast<double>(correct) / data.size();
}

absl::Status TrainClassifier(const Device& device, const std::string& directory) {
  std::cout << "\nA 784-256-128-10 MLP on Fashion-MNIST, batch 64, under Adam\n" << std::flush;
  ARGAND_ASSIGN_OR_RETURN(FashionMnist training, FashionMnist::Load("train", directory));
  ARGAND_ASSIGN_OR_RETURN(const FashionMnist test, FashionMnist::Load("t10k", directory));
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact,
                          CompileAndSay(Mlp(kBatch, kEvaluationBatch), device));
  State state(device);
  ARGAND_ASSIGN_OR_RETURN(Step train, Step::Create(artifact, state, {.entry = "train"}));
  ARGAND_ASSIGN_OR_RETURN(Step evaluate, Step::Create(artifact, state, {.entry = "evaluate"}));

  double step_time = 0;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    // The learning rate is state on the device, so changing it needs no new capture.
    const double lr = 1e-3 * (kEpochs - epoch) / kEpochs;
    ARGAND_RETURN_IF_ERROR(state.Write("adam.lr", Array::Scalar(lr)));
    training.Shuffle(epoch);
    const std::string label = absl::StrFormat("epoch %d/%d  lr %.4f", epoch + 1, kEpochs, lr);
    ARGAND_ASSIGN_OR_RETURN(const double milliseconds, TrainEpoch(train, training, label));
    step_time += milliseconds / kEpochs;
  }
  ARGAND_ASSIGN_OR_RETURN(const double accuracy, Accuracy(evaluate, test));
  std::cout << absl::StrFormat("step time %.3f ms, with gathering and copying the batch\n",
                               step_time)
            << absl::StrFormat("test accuracy %.1f%%\n", 100 * accuracy);
  return absl::OkStatus();
}

absl::Status RunDemo(const std::string& directory) {
  ARGAND_ASSIGN_OR_RETURN(const Device device, OpenBestDevice());
  std::cout << "Running on the " << (device.kind() == DeviceKind::kCuda ? "GPU " : "")
            << device.name() << "\n";
  ARGAND_RETURN_IF_ERROR(FitEqualizer(device));
  return TrainClassifier(device, directory);
}

}  // namespace
}  // namespace argand::examples

int main(int argc, char** argv) {
  const std::string argument = argc > 1 ? argv[1] : argand::examples::FashionMnist::kDirectory;
  if (argc > 2 || argument.starts_with('-')) {
    const bool asked = argument == "--help" || argument == "-h";
    (asked ? std::cout : std::cerr) << "Usage: argand-demo [DIRECTORY]\n\nDIRECTORY holds "
                                       "Fashion-MNIST's four .gz files. The default is "
                                    << argand::examples::FashionMnist::kDirectory << ".\n";
    return asked ? 0 : 2;
  }
  const absl::Status status = argand::examples::RunDemo(argument);
  if (!status.ok()) std::cerr << "argand-demo: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
