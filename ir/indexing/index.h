// Symbolic element positions, as functions of a kernel's loop counters.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "ir/types.h"

namespace argand::ir {

// offset + Σ coefficient · variable, over the variables of an IndexSpace.
class Index {
 public:
  struct Term {
    int variable;
    int64_t coefficient;
    auto operator<=>(const Term&) const = default;
  };

  Index(int64_t offset = 0) : offset_(offset) {}
  static Index Of(int variable, int64_t coefficient = 1);

  int64_t offset() const { return offset_; }
  const std::vector<Term>& terms() const { return terms_; }
  int64_t coefficient(int variable) const;

  Index operator+(const Index& other) const;
  Index operator-(const Index& other) const { return *this + other * -1; }
  Index operator*(int64_t factor) const;
  auto operator<=>(const Index&) const = default;

 private:
  int64_t offset_;
  std::vector<Term> terms_;  // By variable, with no coefficient 0.
};

struct Axis {
  int64_t extent;
  bool reduced = false;
  bool operator==(const Axis&) const = default;
};

// A loop nest, outermost axis first.
using Axes = llvm::SmallVector<Axis, 4>;

// A bit for each axis. Axes of extent 1 aside, an i64 cannot count the points of more than 63.
using AxisSet = uint64_t;

// The variables that indices are made of: first the loop axes, then the quotients that reshapes
// need and the lookups of gathers. A remainder is x - d·⌊x/d⌋, so taking a position apart and
// putting it together again cancels by plain addition.
class IndexSpace {
 public:
  struct Quotient {
    Index dividend;
    int64_t divisor;
    auto operator<=>(const Quotient&) const = default;
  };

  // Both ends are included. A remainder's range is overestimated.
  struct Range {
    int64_t low, high;
  };

  explicit IndexSpace(Axes axes);

  const Axes& axes() const { return axes_; }
  // Gives an axis fewer steps. Its variable keeps its range, of which the steps are now a part.
  void Shorten(int axis, int64_t extent) { axes_[axis].extent = extent; }
  bool IsAxis(int variable) const { return variable < std::ssize(axes_); }
  // Null for an axis or a lookup.
  const Quotient* QuotientOf(int variable) const;
  Range RangeOf(const Index& index) const;
  AxisSet AxesOf(const Index& index) const;

  // How far `index` moves for a step along `axis`, if that is the same everywhere.
  std::optional<int64_t> StrideOf(const Index& index, int axis) const;

  // How far `index` has moved at each of `lanes` steps along `axis`, if that is the same from every
  // multiple of `start`, and so little that a few loads of whole vectors would reach all.
  std::optional<Shape> NearOffsets(const Index& index, int axis, int64_t lanes,
                                   int64_t start) const;

  // The row-major position among all the points, or among those of one kind of axis.
  Index Flat(std::optional<bool> reduced = std::nullopt) const;

  // ⌊dividend / divisor⌋ for a positive divisor.
  Index Divide(const Index& dividend, int64_t divisor);
  std::vector<Index> Delinearize(const Index& flat, Dims shape);

  // A number in [0, size) that is known only when the step runs: the element of the tensor
  // `source` that the indices `at` decide.
  Index Lookup(const void* source, std::vector<Index> at, int64_t size);

  // The same loops with one axis split in two, if that frees one of `indices` of a division.
  std::optional<Axes> Refine(
      llvm::ArrayRef<Index> indices,
      llvm::function_ref<bool(int axis, int64_t inner_extent)> may_split = nullptr) const;

 private:
  struct Variable {
    Range range;
    AxisSet axes;
    std::optional<Quotient> quotient;
  };

  Axes axes_;
  std::vector<Variable> variables_;
  std::map<Quotient, int> quotients_;
  std::map<std::tuple<const void*, std::vector<Index>, int64_t>, int> lookups_;
};

Index Linearize(llvm::ArrayRef<Index> coordinates, Dims shape);

}  // namespace argand::ir
