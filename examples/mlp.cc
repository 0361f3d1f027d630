// Trains a classifier on Fashion-MNIST for one epoch.
#include <iostream>

#include "argand/argand.h"
#include "examples/fashion_mnist.h"
#include "support/status.h"

namespace argand {

absl::Status TrainMlp() {
  Program program;
  const Linear fc1(program, "fc1", 784, 256), fc2(program, "fc2", 256, 128),
      fc3(program, "fc3", 128, 10);
  const Tensor images = program.Input("images", DType::kF32, {64, 784});
  const Tensor labels = program.Input("labels", DType::kI64, {64});
  const Tensor loss = CrossEntropy(fc3(Relu(fc2(Relu(fc1(images))))), labels);
  Adam(Backward(loss), {.lr = 1e-3});
  program.AddEntry("train", {{"loss", loss}});

  ARGAND_ASSIGN_OR_RETURN(Device device, Device::Open());
  ARGAND_ASSIGN_OR_RETURN(Artifact artifact, Compile(program, CompileOptions::For(device)));
  ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact, State(device)));
  ARGAND_ASSIGN_OR_RETURN(auto data, examples::FashionMnist::Load("train"));
  for (int64_t first = 0; first < data.size(); first += 64) {
    ARGAND_RETURN_IF_ERROR(step.SetInput("images", data.Images(first, 64)));
    ARGAND_RETURN_IF_ERROR(step.SetInput("labels", data.Labels(first, 64)));
    ARGAND_RETURN_IF_ERROR(step.Replay());
  }
  ARGAND_ASSIGN_OR_RETURN(Array last, step.ReadOutput("loss"));
  std::cout << "loss " << last.at(0).real() << "\n";
  return absl::OkStatus();
}

}  // namespace argand

int main() {
  const absl::Status status = argand::TrainMlp();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
