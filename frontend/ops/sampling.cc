#include "frontend/ops/sampling.h"

#include <cmath>
#include <numbers>

#include "frontend/core/graph.h"
#include "frontend/ops/pointwise.h"
#include "frontend/ops/views.h"

namespace argand {
namespace {

int DigitsOf(DType dtype) {
  if (ByteSize(dtype) == 2) return dtype == DType::kF16 ? 11 : 8;
  return dtype == DType::kF32 ? 24 : 53;
}

// The blocks of Philox at the positions of `shape`, in a stream of their own.
class Draw {
 public:
  Draw(Program program, const Shape& shape) {
    Graph& graph = Graph::Of(program);
    const auto counter = [&](const char* name, uint64_t start) {
      return graph.DeclareState(
          name, frontend::StateKind::kCounter, DType::kI64, {},
          [=](Random&, DType, const Shape&) { return Array::Scalar<int64_t>(start); });
    };
    const Variable seed = counter("random.seed", graph.options().seed);
    const Variable draws = counter(frontend::kDrawsState, 0);
    operands_ = {Tensor(seed), Tensor(draws),
                 Reshape(program.Iota({ElementCount(shape)}, 0), shape)};
    draws.Assign(draws + 1);
  }

  // 64 of each block's 128 bits.
  Tensor Half(bool upper) const {
    return Graph::Apply(operands_, [&](Vals v) {
      mlir::NamedAttrList attributes;
      if (upper) attributes.set("upper", v[0].builder().getUnitAttr());
      return v[0].builder().Make<ir::PhiloxOp>(v, attributes);
    });
  }

 private:
  std::vector<Operand> operands_;
};

// (k + offset) / 2^digits for the k in the lowest of `bits`. The dtype holds that exactly.
Tensor FractionsOf(const Tensor& bits, DType dtype, int offset) {
  const int digits = DigitsOf(dtype);
  const Tensor k = bits & ((int64_t{1} << digits) - 1);
  // Vector units convert 32-bit integers faster.
  return Convert((digits < 32 ? Convert(k, DType::kI32) : k) + offset, dtype) *
         std::ldexp(1, -digits);
}

Tensor Fractions(const Program& program, DType dtype, const Shape& shape, int offset) {
  return FractionsOf(RandomBits(program, shape), dtype, offset);
}

constexpr int64_t kWordsInBlock = 4;

// The axis whose quarters are to share blocks. A small mask is not worth a kernel of its own.
std::optional<int64_t> AxisToQuarter(const Shape& shape) {
  constexpr int64_t kLeastElements = 16 << 10;
  const auto axis = std::ranges::find_if(
      shape, [](int64_t size) { return size % kWordsInBlock == 0 || size > 2 * kWordsInBlock; });
  if (axis == shape.end() || ElementCount(shape) < kLeastElements) return std::nullopt;
  return axis - shape.begin();
}

// Each word of a block decides one element. The four outcomes wait for their readers as the bits of
// a byte.
Tensor BernoulliByQuarters(Program program, const Operand& probability, const Shape& shape,
                           int64_t axis) {
  const int64_t quarter = llvm::divideCeilSigned(shape[axis], kWordsInBlock);
  const Draw draw(program, ir::Spliced(shape, axis, 1, {1, quarter}));
  Tensor outcomes = program.Full(DType::kI32, {}, 0);
  std::vector<uint8_t> bits;
  for (const bool upper : {false, true}) {
    const Tensor half = draw.Half(upper);
    for (const Tensor& word : {half, Quot(half & INT64_MAX, int64_t{1} << 32)}) {
      bits.push_back(1 << bits.size());
      outcomes = outcomes | Select(FractionsOf(word, DType::kF32, 0) < probability,
                                   program.Full(DType::kI32, {}, bits.back()), 0);
    }
  }
  const Shape along = ir::WithSize(Shape(shape.size() + 1, 1), axis, kWordsInBlock);
  const Tensor mask =
      NotEqual(Convert(outcomes, DType::kU8) & program.Constant(Array::Of(along, bits)), 0);
  return Graph::Apply({mask}, [&](Vals v) {
    const ir::Val joined = ir::Reshape(v[0], ir::WithSize(shape, axis, kWordsInBlock * quarter));
    return ir::Narrow(joined, axis, 0, shape[axis]);
  });
}

Tensor RefuseExact(const Program& program, DType dtype) {
  return Graph::Of(program).Reject("draws floats or complex numbers, not " + NameOf(dtype));
}

}  // namespace

Tensor RandomBits(const Program& program, const Shape& shape, Location at) {
  const CallScope scope("random_bits", at);
  Graph& graph = Graph::Of(program);
  if (!graph.CheckType(DType::kI64, shape)) return graph.Reject("the shape is impossible");
  return Draw(program, shape).Half(/*upper=*/false);
}

Tensor RandomUniform(const Program& program, DType dtype, const Shape& shape, Location at) {
  const CallScope scope("random_uniform", at);
  if (!IsInexact(dtype)) return RefuseExact(program, dtype);
  const Tensor real = Fractions(program, RealOf(dtype), shape, 0);
  return IsComplex(dtype) ? Complex(real, Fractions(program, RealOf(dtype), shape, 0)) : real;
}

// Box and Muller's method.
Tensor RandomNormal(const Program& program, DType dtype, const Shape& shape, Location at) {
  const CallScope scope("random_normal", at);
  if (!IsInexact(dtype)) return RefuseExact(program, dtype);
  const DType real = std::max(RealOf(dtype), DType::kF32);
  const Tensor radius =
      Sqrt(Log(Fractions(program, real, shape, 1)) * (IsComplex(dtype) ? -1 : -2));
  const Tensor angle = Fractions(program, real, shape, 0) * (2 * std::numbers::pi);
  if (IsComplex(dtype)) return Complex(radius * Cos(angle), radius * Sin(angle));
  return Convert(radius * Cos(angle), dtype);
}

Tensor RandomBernoulli(const Program& program, const Operand& probability, const Shape& shape,
                       Location at) {
  const CallScope scope("random_bernoulli", at);
  Graph& graph = Graph::Of(program);
  if (!graph.CheckType(DType::kI64, shape)) return graph.Reject("the shape is impossible");
  const std::optional<int64_t> axis = AxisToQuarter(shape);
  if (axis && (probability.number() ||
               Graph::Apply({probability}, [](Vals v) { return v[0]; }).rank() == 0)) {
    return BernoulliByQuarters(program, probability, shape, *axis);
  }
  return Broadcast(RandomUniform(program, DType::kF32, shape) < probability, shape);
}

Tensor Dropout(const Tensor& x, double p, Location at) {
  const CallScope scope("dropout", at);
  if (std::clamp(p, 0.0, 1.0) != p) return x.Reject("p must lie in [0, 1], but is ", p);
  if (!IsInexact(x.dtype()))
    return x.Reject("needs floats or complex numbers, not ", x.type_name());
  if (p == 0 || !x.ok()) return x;
  return x * RandomBernoulli(x.program(), 1 - p, x.shape()) * (p < 1 ? 1 / (1 - p) : 0);
}

}  // namespace argand
