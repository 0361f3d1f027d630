#include "tests/conformance/random_graph/pool.h"

#include <numeric>

#include "tests/conformance/runner.h"

namespace argand::conformance {

using enum DType;

Pool::Pool(uint64_t seed) : random_(seed) {
  // One 16-bit value coarsens the tolerance of all that follows, so most graphs have none.
  dtypes_ = OneOf<std::vector<DType>>({{kF32},
                                       {kF32, kC64},
                                       {kF64, kC128},
                                       {kF64, kF64, kC128, kBool, kU8, kI32, kI64},
                                       {kF32, kF32, kF64, kC64, kC128, kBool, kI32},
                                       {kF16, kBF16, kF32},
                                       {kAllDTypes.begin(), kAllDTypes.end()}});
  // The largest reach several CPU tasks, two-stage reductions and CUDA's vector loads.
  max_size_ = OneIn(8) ? OneOf<int64_t>({20000, 40000, 140000}) : OneOf<int64_t>({60, 600, 3000});
  Leaf(AnyDType(), AnyShape());
}

int64_t Pool::Between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_() % static_cast<uint64_t>(most - least + 1));
}

std::vector<int64_t> Pool::Shuffled(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[Between(0, i)]);
  return order;
}

int64_t Pool::AnySize(int64_t most) {
  if (OneIn(60)) return 0;
  Shape sizes = {1,  1,  2,  2,  3,  3,  4,  4,  5,   6,   7,   8,
                 12, 13, 16, 17, 31, 32, 33, 64, 127, 256, 1031};
  std::erase_if(sizes, [&](int64_t size) { return size > std::max<int64_t>(most, 1); });
  return OneOf(sizes);
}

Shape Pool::AnyShape() {
  Shape shape(OneOf<int64_t>({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5}), 1);
  for (const int64_t axis : Shuffled(std::ssize(shape))) {
    shape[axis] = AnySize(max_size_ / std::max<int64_t>(ElementCount(shape), 1));
  }
  if (max_size_ > 10000 && !shape.empty() && ElementCount(shape) > 0) {
    int64_t& size = shape[Between(0, std::ssize(shape) - 1)];
    size = max_size_ / (ElementCount(shape) / size);
    if (size > 64) size = OneIn(2) ? size / 16 * 16 : size - Between(0, 7);
  }
  return shape;
}

int64_t Pool::Room(const Node& x) const {
  int64_t size = 1;
  for (const int64_t length : x.shape()) size *= std::max<int64_t>(length, 1);
  return 2 * max_size_ / size;
}

Shape Pool::Collapsed(Shape shape) {
  for (int64_t& size : shape) size = OneIn(2) ? 1 : size;
  if (!shape.empty() && OneIn(2)) shape.erase(shape.begin());
  return shape;
}

Node Pool::Use(size_t position) {
  used_.insert(position);
  return Tamed(nodes_[position]);
}

Node Pool::Any() {
  if (OneIn(20)) return Leaf(AnyDType(), AnyShape());
  const int64_t last = std::ssize(nodes_) - 1;
  return Use(OneIn(2) ? last : Between(OneIn(2) ? 0 : std::max<int64_t>(last - 3, 0), last));
}

Node Pool::Shaped(const Shape& shape) {
  if (OneIn(4)) return Leaf(AnyDType(), shape);
  for (const int64_t position : Shuffled(std::ssize(nodes_))) {
    const int64_t extra = nodes_[position].size() - ElementCount(shape);
    if (extra < 0 || (nodes_[position].shape() != shape && !OneIn(extra == 0 ? 2 : 12))) continue;
    const Node x = Use(position);
    if (extra == 0) return Rearranged(Reshape(x.tensor, shape), {x});
    const int64_t start = Between(0, extra);
    const Tensor part = Slice(Reshape(x.tensor, {x.size()}), 0, start, start + ElementCount(shape));
    // A node of its own, so that a gradient's scale takes its size into account.
    Add(Rearranged(Reshape(part, shape), {x}));
    return Use(nodes_.size() - 1);
  }
  return Leaf(AnyDType(), shape);
}

Tensor Pool::Input(const Array& value) {
  const std::string name = absl::StrCat("x", graph_.inputs.size());
  graph_.inputs[name] = value;
  return program().Input(name, value.dtype(), value.shape());
}

Node Pool::Leaf(DType dtype, const Shape& shape) {
  const Array value = GridValues(dtype, shape, random_());
  Tensor tensor;
  if (OneIn(4)) {
    tensor = states_.emplace_back(program().Buffer(absl::StrCat("s", states_.size()), value));
  } else if (OneIn(12)) {
    tensor = OneIn(2) ? program().Constant(value) : program().Full(dtype, shape, Between(0, 2));
  } else {
    tensor = Input(value);
  }
  Node leaf = Derive(tensor, {}, IsComplex(dtype) ? kOperandBound : 2, 0.125);
  if (IsInteger(dtype)) leaf.bound = 16;
  Add(leaf);
  return Use(nodes_.size() - 1);
}

Tensor Pool::Indices(const Shape& shape, int64_t bound) {
  if (OneIn(3)) return Rem(Abs(Cast(Exact(Shaped(shape)), kI64).tensor) * 5, bound);
  Array indices(kI64, shape);
  for (int64_t& index : indices.values<int64_t>()) index = Between(0, bound - 1);
  return Input(*indices.ConvertTo(OneOf<DType>({kI32, kI64, bound > 256 ? kI64 : kU8})));
}

void Pool::Add(Node node) {
  if (IsInexact(node.dtype())) node.ancestors.insert(nodes_.size());
  nodes_.push_back(std::move(node));
}

void Pool::Expect(const std::string& name, const Node& node) {
  const double scale = std::isinf(node.bound) ? 1 : node.bound / kOperandBound;
  graph_.tolerances[name] = {.relative = node.error, .floor = std::max(scale, 1.0)};
}

RandomGraph Pool::Finish() {
  // Making a state's value may declare further states.
  for (const Variable& state : std::vector(states_)) {
    if (OneIn(3)) continue;
    Node value = Shaped(state.shape());
    if (value.rank() > 0 && OneIn(3)) {
      value.tensor = Reverse(value.tensor, Between(0, value.rank() - 1));
    }
    value = Cast(IsInexact(state.dtype()) ? value : Exact(value), state.dtype());
    state.Assign(value.tensor);
    Expect(state.name(), value);
  }
  NamedTensors outputs;
  for (size_t position = 0; position < nodes_.size(); ++position) {
    if (used_.contains(position) && position + 1 < nodes_.size() && !OneIn(8)) continue;
    outputs.emplace_back(absl::StrCat("y", position), nodes_[position].tensor);
    Expect(outputs.back().first, nodes_[position]);
  }
  program().AddEntry("step", outputs);
  return graph_;
}

}  // namespace argand::conformance
