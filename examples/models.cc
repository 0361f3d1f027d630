#include "examples/models.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "frontend/frontend.h"

namespace argand::examples {
namespace {

constexpr int64_t kPixels = 784;
constexpr int64_t kClasses = 10;
constexpr int64_t kWindow = 8;
constexpr int64_t kFeatures = 5;

// The QPSK symbol in the quadrant of z.
C128 NearestSymbol(C128 z) {
  return C128(std::copysign(1, z.real()), std::copysign(1, z.imag())) / std::numbers::sqrt2;
}

}  // namespace

Program Mlp(int64_t batch, int64_t evaluation_batch) {
  Program program;
  const Linear fc1(program, "fc1", kPixels, 256);
  const Linear fc2(program, "fc2", 256, 128);
  const Linear fc3(program, "fc3", 128, kClasses);
  const auto classify = [&](int64_t count) {
    return fc3(Relu(fc2(Relu(fc1(program.Input("images", DType::kF32, {count, kPixels}))))));
  };

  const Tensor logits = classify(batch);
  const Tensor loss = CrossEntropy(logits, program.Input("labels", DType::kI64, {batch}));
  Adam(Backward(loss), {.lr = 1e-3});
  program.AddEntry("train", {{"loss", loss}});
  program.AddEntry("evaluate", {{"predictions", ArgMax(classify(evaluation_batch), 1)}});
  return program;
}

NamedArrays MlpBatch(Random& random, int64_t batch) {
  const Array images = *random.Uniform(DType::kF32, {batch, kPixels}, 0, 1).ConvertTo(DType::kF32);
  std::vector<int64_t> labels;
  for (int64_t row = 0; row < batch; ++row) {
    const auto first = images.values<float>().subspan(row * kPixels, kClasses);
    labels.push_back(std::ranges::max_element(first) - first.begin());
  }
  return {{"images", images}, {"labels", Array::Of({batch}, labels)}};
}

Program Equalizer(int64_t batch) {
  Program program;
  const Linear filter(program, "filter", kWindow, 16, {.dtype = DType::kC64});
  const Linear combine(program, "combine", 16, 1, {.dtype = DType::kC64});

  const Tensor z = filter(program.Input("received", DType::kC64, {batch, kWindow}));
  // Limits the amplitude and keeps the phase.
  const Tensor estimate = combine(z / (1 + Abs(z)));
  const Tensor loss = MseLoss(estimate, program.Input("sent", DType::kC64, {batch, 1}));
  Adam(Backward(loss), {.lr = 1e-2});
  program.AddEntry("train", {{"loss", loss}});
  return program;
}

NamedArrays EqualizerBatch(Random& random, int64_t batch) {
  constexpr std::array kEchoes = {C128(0.2, -0.25), C128(0.6, 0.7), C128(-0.3, 0.15)};
  constexpr int64_t kSymbols = kWindow + kEchoes.size() - 1;
  std::vector<C64> received;
  std::vector<C64> sent;
  for (int64_t row = 0; row < batch; ++row) {
    const Array symbols = random.Uniform(DType::kC128, {kSymbols}, -1, 1);
    const Array noise = random.Normal(DType::kC128, {kWindow}, 0.03);
    for (int64_t time = 0; time < kWindow; ++time) {
      C128 sample = 0;
      for (size_t lag = 0; lag < kEchoes.size(); ++lag) {
        sample += kEchoes[lag] * NearestSymbol(symbols.at(time + lag));
      }
      received.emplace_back(sample / (1 + 0.1 * std::norm(sample)) + noise.at(time));
    }
    sent.emplace_back(NearestSymbol(symbols.at(kSymbols / 2)));
  }
  return {{"received", Array::Of({batch, kWindow}, received)},
          {"sent", Array::Of({batch, 1}, sent)}};
}

Program Regression(int64_t batch) {
  Program program;
  const Linear line(program, "line", kFeatures, 1, {.dtype = DType::kF64});
  const Tensor x = program.Input("x", DType::kF64, {batch, kFeatures});
  const Tensor loss = MseLoss(line(x), program.Input("y", DType::kF64, {batch, 1}));
  Adam(Backward(loss), {.lr = 0.05});
  program.AddEntry("train", {{"loss", loss}});
  return program;
}

NamedArrays RegressionBatch(Random& random, int64_t batch) {
  const Array x = random.Normal(DType::kF64, {batch, kFeatures});
  Array y = random.Normal(DType::kF64, {batch, 1}, 0.01);
  for (int64_t row = 0; row < batch; ++row) {
    double& value = y.values<double>()[row];
    for (int64_t i = 0; i < kFeatures; ++i) {
      value += x.values<double>()[row * kFeatures + i] * (i + 1) / kFeatures;
    }
    value -= 1;
  }
  return {{"x", x}, {"y", y}};
}

}  // namespace argand::examples
