// The frontend's Scan, While and Cond.
#include "tests/conformance/agreement.h"

namespace argand::conformance {
namespace {

using enum DType;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

class ControlFlowTest : public AgreementTest {
 protected:
  void Outputs(const Tensors& all) {
    for (const Tensor& x : all) Output(x);
  }

  // The second half of the outputs must equal the first.
  void ExpectEqualHalves(double tolerance) {
    program.AddEntry("step", outputs);
    ASSERT_OK_AND_ASSIGN(const NamedArrays y, RunOnce(GetParam(), program, inputs));
    const size_t half = outputs.size() / 2;
    for (size_t i = 0; i < half; ++i) {
      EXPECT_TRUE(Agrees(y.at(outputs[i].first), y.at(outputs[half + i].first), tolerance)) << i;
    }
  }

  absl::StatusOr<std::unique_ptr<Runner>> Start() {
    program.AddEntry("step", outputs);
    return Runner::Create(GetParam(), program, {.joins_bundle = false});
  }
};

INSTANTIATE_TEST_SUITE_P(, ControlFlowTest, testing::ValuesIn(AllEngines()),
                         testing::PrintToStringParamName());

// h = 2 h + x from h = 1 gives 3, 8, 19 for x = 1, 2, 3, and backwards 5, 12, 25.
TEST_P(ControlFlowTest, ALoopCarriesAndStacks) {
  const Tensor x = program.Constant(Array::Of<double>({3}, {1, 2, 3}));
  const ScanBody body = [](const Tensors& h, const Tensors& row) {
    return Tensors(2, 2 * h[0] + row[0]);
  };
  for (const bool reversed : {false, true}) {
    Outputs(Scan(body, {program.Full(kF64, {}, 1)}, {x}, {.reversed = reversed}));
  }
  program.AddEntry("step", outputs);
  ASSERT_OK_AND_ASSIGN(const NamedArrays y, RunOnce(GetParam(), program));
  EXPECT_EQ(y.at("y0"), Array::Scalar(19.0));
  EXPECT_EQ(y.at("y1"), Array::Of<double>({3}, {3, 8, 19}));
  EXPECT_EQ(y.at("y2"), Array::Scalar(25.0));
  EXPECT_EQ(y.at("y3"), Array::Of<double>({3}, {25, 12, 5}));
}

// The long carries make a loop of launches, and the short ones a resident loop.
TEST_P(ControlFlowTest, CarriesMaySwapStayOrBeReadOutOfStep) {
  for (const auto& [trips, size] : {std::pair(1, 5), {2, 5}, {5, 5}, {2, 300'001}, {3, 300'001}}) {
    const Tensor a = Input(kF32, {size}), b = Input(kF32, {size});
    const ScanBody body = [&](const Tensors& v, const Tensors&) -> Tensors {
      return {v[1], v[0], v[2], Reverse(v[3], 0) + b, Sum(v[3]), program.Full(kF32, {}, 7)};
    };
    Outputs(Scan(body, {a, b, a, a}, {}, {.trips = trips}));
  }
  ExpectAgreement(1e-6);
}

TEST_P(ControlFlowTest, ARecurrentLayerAndItsGradientsAgreeWithTheUnrolledOne) {
  constexpr int64_t kTrips = 4;
  Tensors expected;
  for (const auto& [dtype, rows, width] :
       {std::tuple(kF64, 3, 5), {kC128, 1, 3}, {kF64, 16, 33}, {kF64, 512, 32}}) {
    const Tensor h = Input(dtype, {rows, width}), xs = Input(dtype, {kTrips, rows, width}) / 4;
    const Tensor w = Input(dtype, {width, width}) / (4 * width);
    const ScanBody body = [&](const Tensors& v, const Tensors& x) -> Tensors {
      const Tensor next = Tanh(Matmul(Matmul(v[0], w), w) + Matmul(x[0], w));
      return {next, Sum(next, 1)};
    };
    Tensors last = {h}, sums;
    for (int64_t t = 0; t < kTrips; ++t) {
      sums.push_back((last = body(last, {SliceAt(xs, 0, t)}))[1]);
    }
    const auto results = [&](const Tensors& y) {
      const Tensor loss = Sum(Real(y[0])) + Sum(Square(Abs(y[1])));
      Tensors all = Grad(loss, {h, xs, w});
      all.push_back(Grad(Sum(Square(Abs(all[0]))), w));
      all.push_back(loss);
      return all;
    };
    Outputs(results(Scan(body, {h}, {xs})));
    for (const Tensor& y : results({last[0], Stack(sums)})) expected.push_back(y);
  }
  Outputs(expected);
  ExpectEqualHalves(1e-12);
}

// A CPU stores these weights in panels. The last makes a loop of launches, and the others resident
// ones.
TEST_P(ControlFlowTest, LargeWeightsAreReadInEitherDirection) {
  for (const auto& [dtype, rows, width, hidden] :
       {std::tuple(kF32, 5, 48, 208), {kF64, 50, 24, 200}, {kF32, 3, 272, 512}}) {
    const Tensor h = Input(dtype, {rows, width}), xs = Input(dtype, {2, rows, width});
    const Tensor w = Input(dtype, {width, hidden}) / hidden;
    const ScanBody body = [&](const Tensors& v, const Tensors& x) -> Tensors {
      return {Matmul(Tanh(Matmul(v[0], w) + Matmul(x[0], w)), Transpose(w))};
    };
    const Tensor last = Scan(body, {h}, {xs})[0];
    Output(last);
    Outputs(Grad(Sum(Square(last)), {h, xs, w}));
  }
  ExpectAgreement(1e-5, "x86-64-v2");
}

TEST_P(ControlFlowTest, LoopsNest) {
  const Tensor xs = Input(kF64, {3, 2, 5}), w = Input(kF64, {5});
  const ScanBody inner = [&](const Tensors& v, const Tensors& x) -> Tensors {
    return {Sin(v[0]) * w + x[0], v[0]};
  };
  const Tensors y = Scan([&](const Tensors& v, const Tensors& x) { return Scan(inner, v, x); }, {w},
                         {xs}, {.reversed = true});
  Tensor h = w;
  Tensors rows(6);
  for (const int i : {4, 5, 2, 3, 0, 1}) {
    rows[i] = std::exchange(h, inner({h}, {SliceAt(SliceAt(xs, 0, i / 2), 0, i % 2)})[0]);
  }
  for (const Tensors& each : {y, Tensors{h, Reshape(Stack(rows), {3, 2, 5})}}) {
    Outputs(each);
    Outputs(Grad(Sum(each[0]) + Sum(Square(each[1])), {xs, w}));
  }
  ExpectEqualHalves(1e-13);
}

// The slope of the root at 0 is infinite, and no gradient arrives there.
TEST_P(ControlFlowTest, ACarryWithoutAGradientSpoilsNoOther) {
  const Tensor w = program.Input("w", kF64, {});
  const ScanBody body = [&](const Tensors& v, const Tensors&) -> Tensors {
    return {v[0] * w, v[1] + Sqrt(v[0] * 0)};
  };
  const Tensors y = Scan(body, {w, w}, {}, {.trips = 3});
  Outputs({Grad(y[0], w), y[1]});
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  EXPECT_EQ(runner->Run({{"w", Array::Scalar(2.0)}}).value().at("y0"), Array::Scalar(32.0));
}

// Each trip adds d(w² h)/dw = 2 w h, where w² was made before the loop. So h grows sevenfold.
TEST_P(ControlFlowTest, AGradientInABodyFollowsOpsBeforeIt) {
  const Tensor w = program.Input("w", kF64, {}), square = w * w;
  const ScanBody body = [&](const Tensors& h, const Tensors&) -> Tensors {
    return {h[0] + Grad(square * h[0], w)};
  };
  Outputs(Scan(body, {program.Full(kF64, {}, 1)}, {}, {.trips = 2}));
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  EXPECT_EQ(runner->Run({{"w", Array::Scalar(3.0)}}).value().at("y0"), Array::Scalar(49.0));
}

TEST_P(ControlFlowTest, EachTripDrawsWhatAnUnrolledOneWould) {
  Program unrolled;
  const auto draw = [](const Program& in) { return RandomUniform(in, kF32, {3}); };
  Output(Scan([&](auto& v, auto&) -> Tensors { return {v[0], draw(program)}; }, {draw(program)}, {},
              {.trips = 2})[1]);
  Output(draw(program));
  const Tensors draws = {draw(unrolled), draw(unrolled), draw(unrolled), draw(unrolled)};
  unrolled.AddEntry("step", {{"y0", Stack({draws[1], draws[2]})}, {"y1", draws[3]}});
  program.AddEntry("step", outputs);
  EXPECT_EQ(RunOnce(GetParam(), program).value(), RunOnce(GetParam(), unrolled).value());
}

TEST_P(ControlFlowTest, ABadIndexInALoopChangesNoState) {
  const Variable w = program.Parameter("w", kF32, {4});
  const ScanBody body = [](const Tensors& v, const Tensors& at) -> Tensors {
    return {Gather(v[0], 0, at[0])};
  };
  w.Assign(Scan(body, {w + 1}, {program.Input("indices", kI64, {3, 4})})[0]);
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  const NamedArrays start = {{"w", Array::Of<float>({4}, {1, 2, 3, 4})}};
  ASSERT_OK(runner->WriteState(start));
  Array given(kI64, {3, 4});
  given.values<int64_t>()[5] = 4;
  EXPECT_EQ(runner->Run({{"indices", given}}).status().code(), absl::StatusCode::kOutOfRange);
  EXPECT_EQ(runner->ReadState().value(), start);
  ASSERT_OK(runner->Run({{"indices", Array(kI64, {3, 4})}}));
  EXPECT_EQ(runner->ReadState().value().at("w"), Array::Of<float>({4}, {2, 2, 2, 2}));
}

// After n trips y = x wⁿ, whose derivatives by w are n y / w and n (n - 1) y / w².
TEST_P(ControlFlowTest, AWhileLoopHasGradientsForAnyNumberOfTrips) {
  const Tensor x = program.Input("x", kF64, {}), w = program.Input("w", kF64, {});
  const Tensor y = While([](const Tensors& v) { return v[0] < 100; },
                         [&](const Tensors& v) -> Tensors { return {v[0] * w}; }, {x})[0];
  const Tensors slopes = Grad(y, {x, w});
  Outputs({y, slopes[0], slopes[1]});
  const bool is_quick = GetParam() == Engine::kCpu;
  if (is_quick) Output(Grad(slopes[1], w));
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  for (const auto& [start, factor, n] :
       {std::tuple(200.0, 2.0, 0), {1.0, 2.0, 7}, {1.0, 1.05, 95}}) {
    ASSERT_OK_AND_ASSIGN(const NamedArrays got,
                         runner->Run({{"x", Array::Scalar(start)}, {"w", Array::Scalar(factor)}}));
    const double last = start * std::pow(factor, n);
    EXPECT_TRUE(Agrees(got.at("y0"), Array::Scalar(last), 1e-13));
    EXPECT_TRUE(Agrees(got.at("y1"), Array::Scalar(last / start), 1e-13));
    EXPECT_TRUE(Agrees(got.at("y2"), Array::Scalar(n * last / factor), 1e-13));
    if (!is_quick) continue;
    EXPECT_TRUE(Agrees(got.at("y3"), Array::Scalar(n * (n - 1) * last / (factor * factor)), 1e-13));
  }
}

// The other branch would give NaN, in its value and in its gradients.
TEST_P(ControlFlowTest, OnlyOneBranchRuns) {
  const Tensor x = program.Input("x", kF64, {});
  const Tensor y =
      Cond(x > 0, [&] { return Tensors{Sqrt(x)}; }, [&] { return Tensors{x * Sqrt(-x)}; })[0];
  const Tensor slope = Grad(y, x);
  Outputs({y, slope, Grad(slope, x)});
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  for (const auto& [at, values] :
       {std::pair(4.0, std::array{2.0, 0.25, -0.03125}), {-4.0, std::array{-8.0, 3.0, -0.375}}}) {
    ASSERT_OK_AND_ASSIGN(const NamedArrays got, runner->Run({{"x", Array::Scalar(at)}}));
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_TRUE(Agrees(got.at(outputs[i].first), Array::Scalar(values[i]), 1e-15)) << i;
    }
  }
}

// Collatz: 6 reaches 1 in 8 trips, and 7 in 16.
TEST_P(ControlFlowTest, BranchesAndLoopsOfBothKindsNest) {
  const auto advance = [](const Tensors& v) {
    return Cond(
        Equal(Remainder(v[0], 2), 0), [&] { return Tensors{FloorDivide(v[0], 2), v[1] + 1}; },
        [&] { return Tensors{3 * v[0] + 1, v[1] + 1}; });
  };
  const ScanBody count = [&](const Tensors&, const Tensors& start) -> Tensors {
    const auto is_above_one = [](const Tensors& v) { return v[0] > 1; };
    return {While(is_above_one, advance, {start[0], program.Full(kI64, {}, 0)})[1]};
  };
  Outputs(Scan(count, {}, {program.Input("starts", kI64, {3})}));
  ASSERT_OK_AND_ASSIGN(const auto runner, Start());
  EXPECT_EQ(runner->Run({{"starts", Array::Of<int64_t>({3}, {6, 1, 7})}}).value().at("y0"),
            Array::Of<int64_t>({3}, {8, 0, 16}));
}

TEST(ControlFlowMistakes, NameTheCause) {
  const auto mistake = [](const std::function<void(Program&, const Tensor&)>& build) {
    Program program;
    build(program, program.Input("x", kF32, {3}));
    return std::string(program.status().message());
  };
  const ScanBody sums = [](const Tensors& v, const Tensors&) { return Tensors{Sum(v[0])}; };
  EXPECT_THAT(mistake([&](auto&, auto& x) { Scan(sums, {x}, {x}); }),
              HasSubstr("must begin with the carries (f32[3]), but gives (f32[])"));
  EXPECT_THAT(mistake([&](auto&, auto& x) { Scan(sums, {x}, {x}, {.trips = 4}); }),
              HasSubstr("a row for each of 4 trips"));
  EXPECT_THAT(mistake([&](auto&, auto& x) { Scan(sums, {x}, {}); }),
              HasSubstr("at least one trip"));
  EXPECT_THAT(mistake([](auto&, const Tensor& x) {
                Cond(x > 0, [&] { return Tensors{x}; }, [&] { return Tensors{x}; });
              }),
              HasSubstr("needs a 0-d bool"));
  EXPECT_THAT(mistake([](auto&, const Tensor& x) {
                While([](const Tensors& v) { return Sum(v[0]) > 0; },
                      [](const Tensors&) { return Tensors(); }, {x});
              }),
              HasSubstr("must give the carries (f32[3]), but gives ()"));
  EXPECT_THAT(mistake([](Program& program, const Tensor& x) {
                const Variable w = program.Parameter("w", kF32, {3});
                const auto assigns = [&] {
                  w.Assign(x);
                  return Tensors{x};
                };
                Cond(Sum(x) > 0, assigns, assigns);
              }),
              HasSubstr("cannot be assigned in a body"));
  EXPECT_THAT(mistake([](Program& program, const Tensor& x) {
                Tensor leaked;
                Scan([&](const Tensors& v, auto&) { return Tensors{leaked = -v[0]}; }, {x}, {x});
                program.AddEntry("step", {{"y", leaked}});
              }),
              HasSubstr("was used outside it"));
}

}  // namespace
}  // namespace argand::conformance
