// Trains the line.argand that compile.cc writes on y = 3 x - 1, with no compiler.
#include <iostream>

#include "argand/runtime.h"
#include "support/status.h"

namespace argand {

absl::Status Train() {
  ARGAND_ASSIGN_OR_RETURN(const Artifact artifact, Artifact::Load("line.argand"));
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open({.kind = artifact.signature().target}));
  const State state(device);
  ARGAND_ASSIGN_OR_RETURN(Step train, Step::Create(artifact, state, {.entry = "train"}));
  ARGAND_RETURN_IF_ERROR(train.SetInput("x", Array::Of<float>({4, 1}, {-1, 0, 1, 2})));
  ARGAND_RETURN_IF_ERROR(train.SetInput("y", Array::Of<float>({4, 1}, {-4, -1, 2, 5})));
  for (int i = 0; i < 200; ++i) ARGAND_RETURN_IF_ERROR(train.Replay());

  ARGAND_ASSIGN_OR_RETURN(const NamedArrays values, state.ReadAll());
  std::cout.precision(3);
  std::cout << "slope " << values.at("line.weight").at(0).real() << ", intercept "
            << values.at("line.bias").at(0).real() << "\n";
  return absl::OkStatus();
}

}  // namespace argand

int main() {
  const absl::Status status = argand::Train();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
