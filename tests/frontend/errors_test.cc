#include "tests/frontend/interpret.h"

namespace argand {
namespace {

// Runs the statement on a new program, and expects the whole message, with the statement's line.
#define EXPECT_MISTAKE(statement, message)                                          \
  do {                                                                              \
    Start();                                                                        \
    (void)(statement);                                                              \
    EXPECT_EQ(p.status(), InvalidArgument(__FILE__, ":", __LINE__, ": ", message)); \
  } while (false)

class ErrorsTest : public testing::Test {
 protected:
  void Start() {
    p = Program();
    x = p.Input("x", DType::kF32, {2, 3});
    z = p.Input("z", DType::kC64, {4});
    n = p.Input("n", DType::kI64, {4});
    w = p.Parameter("w", DType::kF32, {3});
  }

  Program p;
  Tensor x, z, n;
  Variable w;
};

TEST_F(ErrorsTest, TransformsCheckTheirAxesAndSizes) {
  EXPECT_MISTAKE(Rfft(z), "rfft: needs real numbers, but got c64[4]");
  EXPECT_MISTAKE(Fft(Sum(x)), "fft: needs 1 to 3 axes of f32[], but got 0");
  EXPECT_MISTAKE(Fft(x, 2), "fft: f32[2,3] has no axis 2");
  EXPECT_MISTAKE(Ifft(x, {0, 1}, {{4}}), "ifft: needs a size for each of 2 axes, but got 1");
  EXPECT_MISTAKE(Irfft(Slice(z, 0, 0, 1)),
                 "irfft: the length must be positive, but is 0 for axis 0 of c64[1]");
}

TEST_F(ErrorsTest, OperatorsAndFunctionsNameTheOpAndTheTypes) {
  EXPECT_MISTAKE(x + z, "add: shapes must broadcast, but got f32[2,3] and c64[4]");
  EXPECT_MISTAKE(w * z, "mul: shapes must broadcast, but got f32[3] and c64[4]");
  EXPECT_MISTAKE(1 < z, "compare: complex numbers have no order, but got i64[] and c64[4]");
  EXPECT_MISTAKE(Floor(z), "floor: is not defined for complex numbers, but got c64[4]");
  EXPECT_MISTAKE(Relu(z), "relu: compare: complex numbers have no order, but got c64[4] and i64[]");
  EXPECT_MISTAKE(Convert(z, DType::kF32),
                 "convert: c64[4] to f32[4] would drop the imaginary part; take `real` first");
  EXPECT_MISTAKE(
      Matmul(x, z),
      "matmul: contracted sizes must match, but lhs f32[2,3] has 3 and rhs c64[4] has 4");
  EXPECT_MISTAKE(Matmul(Sum(x), z), "matmul: each operand needs an axis, but got f32[] and c64[4]");
  EXPECT_MISTAKE(Matmul(Reshape(x, {2, 3, 1}), Reshape(z, {4, 1, 1})),
                 "matmul: leading sizes must broadcast, but got f32[2,3,1] and c64[4,1,1]");
  EXPECT_MISTAKE(Mean(n), "mean: needs floats or complex numbers, but got i64[4]");
}

TEST_F(ErrorsTest, AxesAndShapesAreChecked) {
  EXPECT_MISTAKE(Sum(x, 2), "sum: f32[2,3] has no axis 2");
  EXPECT_MISTAKE(Sum(x, {1, -1}), "sum: axis 1 of f32[2,3] is named twice");
  EXPECT_MISTAKE(Softmax(x, -3), "softmax: max: f32[2,3] has no axis -3");
  EXPECT_MISTAKE(Transpose(z), "transpose: c64[4] has no axis -2");
  EXPECT_MISTAKE(Slice(x, 0, 0, 1, 0), "slice: the step must be positive, but is 0");
  EXPECT_MISTAKE(Reshape(x, {4, -1}), "reshape: no one size for -1 turns f32[2,3] into f32[4,-1]");
  EXPECT_MISTAKE(Reshape(x, {-1, -1}), "reshape: f32[-1,-1] has a negative size");
  EXPECT_MISTAKE(Broadcast(x, {-2}), "broadcast: f32[-2] has a negative size");
  EXPECT_MISTAKE(p.Iota({2}, -2), "iota: i64[2] has no axis -2");
}

TEST_F(ErrorsTest, TensorsStayWithinTheLimits) {
  constexpr int64_t kLong = int64_t{1} << 24;
  EXPECT_MISTAKE(p.Input("y", DType::kF32, Shape(65, 1)),
                 "input: f32[...] has 65 axes, but the limit is 64");
  EXPECT_MISTAKE(p.Iota({kLong}, 0) + p.Iota({kLong, 1}, 0),
                 "add: the result i64[16777216,16777216] is too large: the limit is 256 TiB for a "
                 "tensor");
  EXPECT_MISTAKE(
      Rfft(p.Input("y", DType::kF32, {8 * kLong})),
      "rfft: fft: f32[134217728] is too long: the limit is 67108864 along each transformed axis");
  EXPECT_MISTAKE(Linear(p, "fc", kLong, kLong / 4),
                 "linear: parameter: 'fc.weight' is f32[4194304,16777216], which does not fit in "
                 "memory");
}

TEST_F(ErrorsTest, LayersAndOptimizersBlameTheirCaller) {
  EXPECT_MISTAKE(
      Linear(p, "fc", 5, 1)(x),
      "linear: the last sizes must match, but the input is f32[2,3] and 'fc.weight' is f32[1,5]");
  EXPECT_MISTAKE(Linear(p, "fc", -5, 1)(x), "linear: parameter: f32[1,-5] has a negative size");
  EXPECT_MISTAKE(MseLoss(x, w),
                 "mse_loss: the shapes must be equal, but the prediction is f32[2,3] and the "
                 "target is f32[3]");
  EXPECT_MISTAKE(CrossEntropy(x, n),
                 "cross_entropy: needs float logits [batch, classes, ...] and integer labels "
                 "[batch, ...], but got f32[2,3] and i64[4]");
  EXPECT_MISTAKE(Grad(Sum(z), z),
                 "grad: needs one real floating-point number to differentiate, but got c64[]");
  EXPECT_MISTAKE(Grad(Sum(x), n),
                 "grad: only floats and complex numbers have gradients, but an x is i64[4]");
  EXPECT_MISTAKE(Backward(Sum(x)), "backward: no gradient reaches any of the parameters");
  EXPECT_MISTAKE(Adam({{w, w}}, {.beta2 = 1}), "adam: beta2 must lie in [0, 1), but is 1");
  EXPECT_MISTAKE(Sgd({{w, Sum(w)}}), "sgd: 'w' is f32[3], but its gradient is f32[]");
  EXPECT_MISTAKE((Sgd({{w, w}}), Sgd({{w, w}}, {.lr = 1})),
                 "sgd: hyperparameter: 'sgd.lr' was declared with another type or value");
}

TEST_F(ErrorsTest, StateAndEntryPointsAreChecked) {
  EXPECT_MISTAKE(p.Buffer("w", DType::kF32, {3}), "buffer: the name 'w' is taken");
  EXPECT_MISTAKE(p.Input("", DType::kF32, {}), "input: the name is empty");
  EXPECT_MISTAKE(p.Parameter("k", DType::kI32, {}),
                 "parameter: only floats and complex numbers can be trained, but 'k' is i32[]");
  EXPECT_MISTAKE(p.Buffer("k", DType::kI32, {}, Normal(1)),
                 "buffer: 'k' is i32[], but its initializer gives f64[]");
  EXPECT_MISTAKE(w.Assign(x), "assign: 'w' is f32[3], and cannot hold f32[2,3]");
  EXPECT_MISTAKE(w.Assign(Sum(z)), "assign: 'w' is f32[3], and cannot hold c64[]");
  EXPECT_MISTAKE(p.AddEntry("e", {}), "add_entry: 'e' has no outputs and assigns nothing");
  EXPECT_MISTAKE(p.AddEntry("e", {{"x", -x}, {"x", x}}),
                 "add_entry: entry point 'e': the name 'x' is used twice");
}

TEST_F(ErrorsTest, TensorsFromElsewhereAreRefused) {
  EXPECT_MISTAKE(Program().Iota({3}, 0) + x, "add: the operands belong to different programs");
  EXPECT_MISTAKE(x * Tensor(), "mul: a tensor was used before it was given a value");
  EXPECT_MISTAKE(x * Exp(Variable()), "exp: a tensor was used before it was given a value");
  EXPECT_MISTAKE(x * Pow(2, 3), "pow: needs a tensor, not only numbers");
  EXPECT_MISTAKE(x * Concat({}, 0), "concat: needs at least one part");
}

TEST_F(ErrorsTest, AnAssignmentIsNeverLost) {
  Start();
  p.AddEntry("e", {{"y", x}});
  w.Assign(0);
  EXPECT_THAT(p.ToMlir(), FailsWith("'w' is assigned, but no AddEntry follows"));
}

TEST_F(ErrorsTest, AnEnclosingScopeGivesTheLine) {
  Start();
  const CallScope scope("", Location("model.py", 7));
  Softmax(n);
  EXPECT_THAT(p.status(), FailsWith("model.py:7: softmax: needs floats"));
}

TEST_F(ErrorsTest, EverythingAcceptsAFailedTensorAndKeepsTheFirstMistake) {
  Start();
  const Linear layer(p, "fc", 3, 3);
  const Tensor failed = x + z;
  const absl::Status first = p.status();
  for (const Tensor& t : {failed, Tensor(), x}) {
    for (const Tensor& result : {-t,
                                 Relu(t),
                                 Reshape(t, {-1}),
                                 Broadcast(t, {2}),
                                 Permute(t, {0}),
                                 Transpose(t),
                                 Slice(t, 0, 0, 1),
                                 Reverse(t, 0),
                                 Concat({t, x}, 0),
                                 Sum(t),
                                 Mean(t, 0),
                                 ArgMax(t, 0),
                                 LogSumExp(t),
                                 Softmax(t),
                                 LogSoftmax(t),
                                 Matmul(t, x),
                                 Matmul(x, t),
                                 layer(t),
                                 MseLoss(t, t),
                                 CrossEntropy(t, n),
                                 CrossEntropy(x, t),
                                 Grad(t, x),
                                 Grad(Sum(x), t)}) {
      EXPECT_FALSE(result.ok());
    }
    w.Assign(t);
    Adam(Backward(t));
    Adam({{w, t}, {Variable(), t}});
    p.AddEntry("train", {{"y", t}});
  }
  EXPECT_THAT(first, FailsWith("add: shapes must broadcast"));
  EXPECT_EQ(p.ToMlir().status(), first);
}

}  // namespace
}  // namespace argand
