#include "tests/conformance/random_loop.h"

#include <random>

#include "frontend/ops/requirements.h"
#include "tests/conformance/runner.h"

namespace argand::conformance {
namespace {

using enum DType;
using Tensors = std::vector<Tensor>;

// Each trip starts from a copy of one, and so makes the same choices.
class Choices {
 public:
  explicit Choices(uint64_t seed) : engine_(seed) {}

  int64_t Below(int64_t bound) { return static_cast<int64_t>(engine_() % bound); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename T>
  T From(const std::vector<T>& all) {
    return all[Below(std::ssize(all))];
  }
  Choices Fork() { return Choices(engine_()); }

 private:
  std::mt19937_64 engine_;
};

// All the values that a trip hands on are [rows, width].
class Generator {
 public:
  explicit Generator(uint64_t seed)
      : choices_(seed),
        nests_(choices_.OneIn(8)),
        trips_(nests_ ? 10 : 12 + choices_.Below(16)),
        rows_(choices_.From<int64_t>({1, 3, 8, 16, 48})),
        width_(choices_.From<int64_t>({2, 5, 16})),
        by_time_(Input({trips_ + 1, rows_, width_})),
        by_rows_(Input({rows_, trips_, width_})),
        matrix_(Input({width_, width_}) / width_),
        bias_(Input({width_})),
        filter_(Input({1, 1, 3})),
        table_(Input({7, width_})),
        filled_(program().Full(kF64, {rows_, trips_, width_}, 0)) {
    for (int64_t t = 0; t < trips_; ++t)
      biases_.push_back(Input({width_}, /*is_trained=*/t % 8 == 0));
  }

  RandomLoop Run() && {
    const Choices trip = choices_.Fork(), results = choices_.Fork();
    const int64_t segment = choices_.OneIn(5) ? choices_.From<int64_t>({1, 1, 9, 100}) : 0;
    const bool first_differs = choices_.OneIn(6), is_map = choices_.OneIn(10);
    Tensors state = {
        choices_.OneIn(4) ? program().Full(kF64, {rows_, width_}, 0) : Input({rows_, width_}),
        Input({rows_, width_})};
    latest_.assign(9, state[0]);
    Tensor start;
    for (int64_t t = 0; t < trips_; ++t) {
      if (segment > 0 && t % segment == 0) start = program().Full(kBool, {}, false);
      if (is_map) state = {SliceAt(by_time_, 0, t), SliceAt(by_rows_, 1, t)};
      if (first_differs && t == 0) state[0] = Cos(state[0]);
      state = Trip(trip, state, t);
      Record(results, state, t);
      if (segment > 0 && ((t + 1) % segment == 0 || t + 1 == trips_)) RecomputeSince(start);
    }
    Finish(state);
    return std::move(loop_);
  }

 private:
  Program& program() { return loop_.program; }

  Tensor Input(const Shape& shape, bool is_trained = true) {
    const std::string name = absl::StrCat("x", loop_.inputs.size());
    loop_.inputs[name] = GridValues(kF64, shape, choices_.Below(1 << 20));
    Tensor x = program().Input(name, kF64, shape);
    if (is_trained) trained_.push_back(x);
    return x;
  }

  Tensor Drive(Choices& choices, int64_t t) {
    switch (choices.Below(12)) {
      case 0:
        return SliceAt(by_time_, 0, t);
      case 1:
        return SliceAt(by_rows_, 1, trips_ - 1 - t);
      case 2:
        return Matmul(SliceAt(by_rows_, 1, t), Transpose(matrix_)) + bias_;
      case 3:
        return Sum(Slice(by_time_, 0, t, t + 2), 0);
      case 4:
        return SliceAt(by_time_, 0, t / 3);
      case 5:
        return Sin(bias_ * (0.1 * static_cast<double>(t)));
      case 6:
        return IndexSelect(table_, 0,
                           Convert(Abs(SliceAt(SliceAt(by_rows_, 1, t), 1, 0)) * 3, kI64));
      case 7:
        return biases_[t];
      case 8:
        return Mean(Slice(filled_, 1, std::max<int64_t>(t - 3, 0), std::max<int64_t>(t, 3)), 1);
      case 9:
        return Mean(filled_, 1);
      case 10:
        return Mean(Stack(latest_, 0), 0);
      default:
        return SliceAt(filled_, 1, std::max<int64_t>(t - 1, 0));
    }
  }

  Tensor Step(Choices& choices, const Tensor& x, const Tensor& y, int64_t t) {
    switch (choices.Below(17)) {
      case 0:
      case 1:
        return Tanh(Matmul(x, matrix_) + bias_);
      case 2:
        return Sigmoid(Matmul(x, Transpose(matrix_))) * y;
      case 3:
      case 4:
        return Sin(x + Drive(choices, t));
      case 5:
        return x - Mean(y, choices.Below(2), /*keepdims=*/true) / 2;
      case 6:
        return (Roll(x, choices.Below(2), 1) + y) / 2;
      case 7:
        return Real(Ifft(Fft(x) * Cos(bias_)));
      case 8:
        return Squeeze(Conv(Unsqueeze(x, 1), filter_, std::nullopt, {.padding = {1}}), 1) / 4;
      case 9:
        return Softmax(Slice(Concat({x, y}, 1), 1, 1, width_ + 1));
      case 10:
        return x * Cos(StopGradient(y));
      case 11:
        return Dropout(x, 0.25) / 2;
      case 12:
        Require(Abs(x) < 1e6, "the state has grown");
        return Transpose(Tanh(Matmul(matrix_, Transpose(x))));
      case 13:
        return Recomputed(x, [&](const Tensor& z) { return Gelu(Matmul(z, matrix_)); });
      case 14:
        return CumSum(x, choices.Below(2)) / 16;
      case 15:
        return SliceUpdate(x, Slice(y, 1, t % width_, t % width_ + 1), 1, 0, 1);
      default:
        return x * Exp(-Square(y));
    }
  }

  Tensors Trip(Choices choices, const Tensors& state, int64_t t) {
    Tensors values = {state[1], state[0]};
    for (int64_t steps = 2 + choices.Below(4); steps > 0; --steps) {
      const Tensor other = choices.From(values);
      values.push_back(Step(choices, values.back(), other, t));
    }
    for (int64_t inner = 0; nests_ && inner < 16; ++inner) {
      values.back() =
          Tanh(Matmul(values.back(), matrix_) / 2 + SliceAt(by_time_, 0, t) * (inner + 1));
    }
    const Tensor next = Tanh(values.back() + state[1] / 4);
    return {next, choices.OneIn(2) ? state[0] : choices.From(values)};
  }

  void Record(Choices choices, const Tensors& state, int64_t t) {
    const Tensor& x = state[0];
    if (choices.OneIn(2)) stacked_.push_back(choices.OneIn(2) ? x : Matmul(x, matrix_));
    if (choices.OneIn(3)) sensed_.push_back(SliceAt(x, 1, 1));
    if (choices.OneIn(4) && t % 5 == 4) snapshots_.push_back(x);
    if (choices.OneIn(3)) {
      const Tensor term = Mean(Square(choices.OneIn(2) ? x : Matmul(x, matrix_) - bias_));
      total_ = t == 0 ? term : total_ + term;
    }
    if (choices.OneIn(3)) {
      filled_ = SliceUpdate(filled_, Unsqueeze(x, 1), 1, t, t + 1);
    } else if (choices.OneIn(3)) {
      const Tensor row =
          SliceUpdate(Slice(filled_, 0, 0, 1), Unsqueeze(Slice(x, 0, 0, 1), 1), 1, t, t + 1);
      filled_ = SliceUpdate(filled_, row, 0, 0, 1);
    }
    latest_.erase(latest_.begin());
    latest_.push_back(x);
    if (choices.OneIn(6)) grown_ = t == 0 ? x : Concat({grown_, x}, 0);
  }

  void Finish(const Tensors& state) {
    Tensors results = {state[0], filled_};
    if (choices_.OneIn(2)) results.push_back(state[1]);
    for (const Tensors& parts : {stacked_, sensed_, snapshots_}) {
      if (!parts.empty()) results.push_back(Stack(parts, choices_.Below(2)));
    }
    for (const Tensor& x : {total_, grown_}) {
      if (x.ok()) results.push_back(x);
    }
    Tensor loss = Sum(Sin(state[0]));
    for (const Tensor& x : results) {
      if (!choices_.OneIn(4)) loss = loss + Sum(Square(x));
    }
    if (choices_.OneIn(5)) loss = loss + Sum(Square(Grad(loss, trained_.back()))) / 16;
    if (!choices_.OneIn(10)) {
      for (const Tensor& gradient : Grad(loss, trained_)) results.push_back(gradient);
    }
    NamedTensors outputs;
    for (const Tensor& x : results) outputs.emplace_back(absl::StrCat("y", outputs.size()), x);
    program().AddEntry("step", outputs);
    // The entry point takes only the inputs that its results need.
    const std::string text = program().ToMlir().value_or("");
    std::erase_if(loop_.inputs, [&](const auto& input) {
      return text.find('"' + input.first + '"') == std::string::npos;
    });
  }

  RandomLoop loop_;
  Choices choices_;
  Tensors trained_;
  const bool nests_;
  const int64_t trips_, rows_, width_;
  const Tensor by_time_, by_rows_, matrix_, bias_, filter_, table_;
  // One for each trip, as in a stack of layers.
  Tensors biases_;

  Tensor filled_, total_, grown_;
  Tensors latest_, stacked_, sensed_, snapshots_;
};

}  // namespace

RandomLoop GenerateLoop(uint64_t seed) { return Generator(seed).Run(); }

}  // namespace argand::conformance
