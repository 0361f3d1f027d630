// Each optimizer and option beside `torch.optim`, whose answers torch_optimizers.py recorded.
#include <fstream>

#include "nlohmann/json.hpp"

#include "tests/conformance/runner.h"
#include "tests/support/status_matchers.h"

namespace argand::conformance {
namespace {

using enum DType;

constexpr int kSteps = 100;

Array Recorded(const std::string& name, DType dtype) {
  static const auto answers = nlohmann::json::parse(std::ifstream(ARGAND_TORCH_OPTIMIZERS));
  const std::vector<double> reals = answers.at(name);
  Array values(IsComplex(dtype) ? kC128 : kF64, {std::ssize(reals) / (IsComplex(dtype) ? 2 : 1)});
  std::memcpy(values.bytes().data(), reals.data(), values.bytes().size());
  return *values.ConvertTo(dtype);
}

Array Pattern(int64_t step, DType dtype, const Shape& shape = {7}) {
  Array values(kC128, shape), reals(kF64, shape);
  for (int64_t i = 0; i < values.size(); ++i) {
    const auto part = [&](int k) { return ((7 * step + 13 * i + k + 17) % 17 - 6) / 8.0; };
    values.values<C128>()[i] = {reals.values<double>()[i] = part(0), part(5)};
  }
  return *(IsComplex(dtype) ? values : reals).ConvertTo(dtype);
}

// A few units in the last place: a rounding that falls the other way stays in the parameter.
const std::map<DType, double> kTolerances = {{kF32, 2e-6},   {kF64, 1e-14}, {kBF16, 2e-2},
                                             {kF16, 2.5e-3}, {kC64, 2e-6},  {kC128, 1e-14}};

// Every case is a parameter group of one program, with a parameter of each dtype.
Program EveryCase() {
  Program program;
  std::map<DType, Tensor> gradients;
  for (const auto& [dtype, tolerance] : kTolerances)
    gradients[dtype] = program.Input(NameOf(dtype), dtype, {7});
  const auto add = [&]<typename Options>(
                       void (*optimizer)(const Gradients&, const Options&, Location),
                       const std::string& name, std::type_identity_t<Options> options) {
    Gradients group;
    for (const auto& [dtype, gradient] : gradients) {
      group.push_back(
          {program.Parameter(name + "_" + NameOf(dtype), Pattern(-1, dtype)), gradient});
    }
    options.name = name;
    optimizer(group, options, {});
  };
  add(Sgd, "sgd", {.lr = 0.05});
  add(Sgd, "dampened", {.lr = 0.05, .momentum = 0.8, .dampening = 0.3, .weight_decay = 0.1});
  add(Sgd, "nesterov", {.lr = 0.02, .momentum = 0.8, .nesterov = true, .maximize = true});
  add(Adam, "adam", {.lr = 0.05});
  add(Adam, "decayed", {.lr = 0.05, .beta1 = 0.7, .beta2 = 0.9, .eps = 0.1, .weight_decay = 0.2});
  add(Adam, "amsgrad", {.lr = 0.05, .beta2 = 0.6, .amsgrad = true, .maximize = true});
  add(AdamW, "adamw", {.lr = 0.05});
  add(AdamW, "adamw_amsgrad", {.lr = 0.05, .amsgrad = true, .weight_decay = 0.3, .maximize = true});
  add(RmsProp, "rmsprop", {.lr = 0.03});
  add(RmsProp, "centered",
      {.lr = 0.02, .alpha = 0.9, .eps = 0.01, .momentum = 0.5, .centered = true});
  add(RmsProp, "rmsprop_decayed", {.lr = 0.03, .weight_decay = 0.2, .maximize = true});
  add(Adagrad, "adagrad", {.lr = 0.3});
  add(Adagrad, "adagrad_decayed",
      {.lr = 0.3,
       .lr_decay = 0.02,
       .initial_accumulator_value = 0.5,
       .eps = 0.01,
       .weight_decay = 0.1,
       .maximize = true});
  program.AddEntry("step", {});
  return program;
}

absl::StatusOr<NamedArrays> Train(const Artifact& artifact, const DeviceOptions& where,
                                  bool use_graph) {
  ARGAND_ASSIGN_OR_RETURN(const Device device, Device::Open(where));
  const State state(device);
  ARGAND_ASSIGN_OR_RETURN(Step step, Step::Create(artifact, state, {.use_graph = use_graph}));
  for (int i = 0; i < kSteps; ++i) {
    for (const auto& [dtype, tolerance] : kTolerances) {
      ARGAND_RETURN_IF_ERROR(step.SetInput(NameOf(dtype), Pattern(i, dtype)));
    }
    ARGAND_RETURN_IF_ERROR(step.Replay());
  }
  return state.ReadAll();
}

class OptimizerTest : public testing::TestWithParam<Engine> {
 protected:
  DeviceKind kind() const {
    return GetParam() == Engine::kCuda ? DeviceKind::kCuda : DeviceKind::kCpu;
  }
};

INSTANTIATE_TEST_SUITE_P(, OptimizerTest, testing::ValuesIn(CompiledEngines()),
                         testing::PrintToStringParamName());

TEST_P(OptimizerTest, EveryOptionFollowsPyTorchWithAndWithoutAGraphOnEachDevice) {
  const Program program = EveryCase();
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, Compile(program, {.target = kind()}));
  ASSERT_OK_AND_ASSIGN(const NamedArrays state, Train(artifact, {.kind = kind()}, true));
  for (const Variable& p : program.parameters()) {
    EXPECT_TRUE(
        Agrees(state.at(p.name()), Recorded(p.name(), p.dtype()), kTolerances.at(p.dtype())))
        << p.name();
    EXPECT_EQ(state.at(p.name() + ".step"), Array::Scalar<int64_t>(kSteps));
  }
  EXPECT_TRUE(Train(artifact, {.kind = kind()}, false).value() == state);
  // The stand-in has two devices.
  if (const DeviceOptions second{.kind = kind(), .ordinal = 1};
      kind() == DeviceKind::kCuda && Device::Open(second).ok()) {
    for (bool use_graph : {true, false})
      EXPECT_TRUE(Train(artifact, second, use_graph).value() == state);
  }
}

TEST_P(OptimizerTest, ARegressionWithFloat64AsTheDefaultFollowsPyTorch) {
  Program program({.default_dtype = kF64});
  const Linear model(program, "model", 3, 1);
  const Tensor x = program.Constant(Pattern(1, kF64, {11, 3})) * 0.1;
  Adam(Backward(MseLoss(model(x), Sum(x, 1, true) + 0.3)), {.lr = 0.01});
  program.AddEntry("step", {{"all", Concat({Reshape(model.weight(), {3}), *model.bias()}, 0)}});
  ASSERT_OK_AND_ASSIGN(const auto runner, Runner::Create(GetParam(), program));
  ASSERT_OK(runner->WriteState(
      {{"model.weight", Pattern(0, kF64, {1, 3})}, {"model.bias", Array(kF64, {1})}}));
  for (int i = 1; i < kSteps; ++i) ASSERT_OK(runner->Run());
  EXPECT_TRUE(Agrees(runner->Run()->at("all"), Recorded("regression", kF64), 1e-12));
}

TEST_P(OptimizerTest, AThousandParametersUpdateInOneKernel) {
  Program program;
  Gradients gradients;
  for (int i = 0; i < 1000; ++i) {
    const Variable p =
        program.Parameter(absl::StrCat("p", i), kF32, {1 + i % 5}, Filled(i % 2 == 0 ? 1 : -1));
    gradients.push_back({p, p});
  }
  Adam(gradients, {.lr = 0.25, .eps = 0});
  program.AddEntry("step", {});
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, Compile(program, {.target = kind()}));
  // The other node works out the bias corrections.
  EXPECT_LE(artifact.signature().entries[0].node_count, 2);
  const State state(Device::Open({.kind = kind()}).value());
  ASSERT_OK(Step::Create(artifact, state)->Replay());
  for (int i = 0; i < 1000; ++i) {
    EXPECT_NEAR(state.Read(absl::StrCat("p", i))->at(i % 5).real(), i % 2 == 0 ? 0.75 : -0.75,
                1e-6);
  }
}

}  // namespace
}  // namespace argand::conformance
