// Writes line.argand, whose entry points fit a line and evaluate it.
#include <iostream>

#include "argand/argand.h"

int main() {
  argand::Program program;
  const argand::Linear line(program, "line", 1, 1);
  const argand::Tensor x = program.Input("x", argand::DType::kF32, {4, 1});
  const argand::Tensor loss = MseLoss(line(x), program.Input("y", argand::DType::kF32, {4, 1}));
  argand::Sgd(Backward(loss), {.lr = 0.1});
  program.AddEntry("train", {{"loss", loss}});
  program.AddEntry("predict", {{"y", line(program.Input("x", argand::DType::kF32, {1, 1}))}});

  const absl::StatusOr<argand::Artifact> artifact = Compile(program);
  const absl::Status status = artifact.ok() ? artifact->Save("line.argand") : artifact.status();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
