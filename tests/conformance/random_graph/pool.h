// The nodes of a graph under construction, and the seeded choices that grow it.
#pragma once

#include <random>

#include "tests/conformance/random_graph/generator.h"
#include "tests/conformance/random_graph/node.h"

namespace argand::conformance {

class Pool {
 public:
  explicit Pool(uint64_t seed);

  // These give the same numbers with every standard library.
  int64_t Between(int64_t least, int64_t most);
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Between(0, std::ssize(choices) - 1)];
  }
  std::vector<int64_t> Shuffled(int64_t count);

  DType AnyDType() { return OneOf(dtypes_); }
  // An awkward size of at most `most`, or 1.
  int64_t AnySize(int64_t most);
  // How many times `x` may be repeated within the graph's limit on sizes.
  int64_t Room(const Node& x) const;
  // Some sizes made 1, and perhaps the first left out.
  Shape Collapsed(Shape shape);

  // These are tamed. A recent node, or now and then a new one:
  Node Any();
  // A node of this shape, made of an earlier one where that can be done:
  Node Shaped(const Shape& shape);
  // A new input, state or constant:
  Node Leaf(DType dtype, const Shape& shape);
  // Integers in [0, bound), computed or loaded:
  Tensor Indices(const Shape& shape, int64_t bound);
  // `x`, or another node of its shape if it has been rounded:
  Node Exact(const Node& x) { return x.exact() ? x : Leaf(x.dtype(), x.shape()); }

  const Node& at(size_t position) const { return nodes_[position]; }
  Program& program() { return graph_.program; }
  void Add(Node node);

  // Assigns some states. What nothing has used becomes an output, as do a few other nodes.
  RandomGraph Finish();

 private:
  Shape AnyShape();
  Node Use(size_t position);
  Tensor Input(const Array& value);
  void Expect(const std::string& name, const Node& node);

  std::mt19937_64 random_;
  std::vector<DType> dtypes_;
  int64_t max_size_;
  RandomGraph graph_;
  std::vector<Node> nodes_;
  std::set<size_t> used_;
  std::vector<Variable> states_;
};

}  // namespace argand::conformance
