// Symbolic positions against plain integer arithmetic at every point of the loops.
#include <numeric>
#include <random>

#include "gtest/gtest.h"

#include "ir/indexing/position.h"

namespace argand::ir {
namespace {

int64_t FloorDivide(int64_t a, int64_t b) { return a / b - int{a % b < 0}; }

Shape CoordinatesOf(int64_t flat, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    coordinates[axis] = flat % shape[axis];
  }
  return coordinates;
}

int64_t Evaluate(const IndexSpace& space, const Index& index, const Shape& point) {
  int64_t sum = index.offset();
  for (const Index::Term& term : index.terms()) {
    const IndexSpace::Quotient* quotient = space.QuotientOf(term.variable);
    sum += term.coefficient *
           (quotient == nullptr
                ? point[term.variable]
                : FloorDivide(Evaluate(space, quotient->dividend, point), quotient->divisor));
  }
  return sum;
}

// An index, and its value at each point in row-major order.
struct Tabulated {
  Index index;
  std::vector<int64_t> values;
};

class IndexingTest : public testing::Test {
 protected:
  int64_t Draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  IndexSpace DrawSpace() {
    shape = {Draw(2, 6), Draw(2, 8), Draw(2, 12)};
    return IndexSpace({{shape[0]}, {shape[1]}, {shape[2]}});
  }

  Tabulated DrawIndex(IndexSpace& space, int depth) {
    Tabulated result{.values = std::vector<int64_t>(ElementCount(shape))};
    if (depth == 0) {
      const auto axis = static_cast<int>(Draw(0, 2));
      const int64_t factor = Draw(-4, 12), offset = Draw(-9, 9);
      result.index = Index::Of(axis) * factor + offset;
      for (auto [flat, value] : llvm::enumerate(result.values)) {
        value = CoordinatesOf(static_cast<int64_t>(flat), shape)[axis] * factor + offset;
      }
      return result;
    }
    const Tabulated a = DrawIndex(space, depth - 1), b = DrawIndex(space, depth - 1);
    const int64_t factor = Draw(-2, 4), divisor = Draw(1, 8);
    result.index = space.Divide(a.index + b.index * factor, divisor);
    for (auto [value, x, y] : llvm::zip_equal(result.values, a.values, b.values)) {
      value = FloorDivide(x + y * factor, divisor);
    }
    return result;
  }

  Shape shape;

 private:
  std::mt19937_64 random_{1};
};

TEST_F(IndexingTest, ValuesRangesStridesAndAxesHoldAtEveryPoint) {
  for (int round = 0; round < 600; ++round) {
    SCOPED_TRACE(round);
    IndexSpace space = DrawSpace();
    const auto [index, values] = DrawIndex(space, round % 4);
    const Shape steps = {shape[1] * shape[2], shape[2], 1};
    for (int64_t flat = 0; flat < std::ssize(values); ++flat) {
      const Shape point = CoordinatesOf(flat, shape);
      ASSERT_EQ(Evaluate(space, index, point), values[flat]);
      ASSERT_LE(space.RangeOf(index).low, values[flat]);
      ASSERT_GE(space.RangeOf(index).high, values[flat]);
      for (int axis = 0; axis < 3; ++axis) {
        if (point[axis] == 0) continue;
        const int64_t moved = values[flat] - values[flat - steps[axis]];
        ASSERT_EQ(space.StrideOf(index, axis).value_or(moved), moved);
        ASSERT_TRUE(moved == 0 || (space.AxesOf(index) >> axis & 1) != 0);
      }
    }
  }
}

TEST_F(IndexingTest, NearOffsetsHoldForEveryVector) {
  int with_quotients = 0;
  for (int round = 0; round < 2000; ++round) {
    SCOPED_TRACE(round);
    IndexSpace space({{50}});
    const Index step = Index::Of(0);
    const Index quotient = space.Divide(step + Draw(-4, 8), Draw(2, 16));
    const Index index = step * Draw(-2, 2) + quotient * Draw(-3, 5);
    const int64_t lanes = 2 << Draw(0, 2), start = lanes >> Draw(0, 1);
    const std::optional<Shape> offsets = space.NearOffsets(index, 0, lanes, start);
    if (!offsets) continue;
    with_quotients += int{!space.StrideOf(index, 0)};
    for (int64_t first = 0; first + lanes <= 50; first += start) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        ASSERT_EQ(Evaluate(space, index, {first + lane}) - Evaluate(space, index, {first}),
                  (*offsets)[lane]);
      }
    }
  }
  EXPECT_GT(with_quotients, 100);
}

TEST_F(IndexingTest, AGuardIsDroppedOnlyIfTheElementExistsWithoutIt) {
  const IndexSpace space({{5}, {9}});
  const Index channel = Index::Of(0);
  const Guard is_channel = {channel, 4}, is_pixel = {Index::Of(1) - 1, 7};
  const Position position = {{channel}, {is_channel, is_pixel}};
  EXPECT_TRUE(WithNeededGuards(space, position, 4).guards == std::vector{is_channel});
  EXPECT_TRUE(WithNeededGuards(space, position, 3).guards == position.guards);
}

TEST_F(IndexingTest, TakingAPositionApartAndTogetherLeavesNoDivision) {
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    IndexSpace space = DrawSpace();
    const int64_t points = ElementCount(shape);
    const int64_t first = std::gcd(points, Draw(1, 24));
    const int64_t second = std::gcd(points / first, Draw(1, 24));
    const Shape other = {first, second, points / first / second};
    const std::vector<Index> coordinates = space.Delinearize(space.Flat(), other);
    ASSERT_TRUE(Linearize(coordinates, other) == space.Flat());
    for (int64_t flat = 0; flat < points; ++flat) {
      for (auto [index, expected] : llvm::zip_equal(coordinates, CoordinatesOf(flat, other))) {
        ASSERT_EQ(Evaluate(space, index, CoordinatesOf(flat, shape)), expected);
      }
    }
  }
}

TEST_F(IndexingTest, RefiningSplitsTheAxisThatADivisionCuts) {
  IndexSpace space({{12, /*reduced=*/true}});
  EXPECT_FALSE(space.Refine(space.Flat()));
  EXPECT_FALSE(space.Refine(space.Divide(space.Flat(), 5)));
  EXPECT_TRUE(space.Refine(space.Divide(space.Flat(), 4)) == (Axes{{3, true}, {4, true}}));
}

}  // namespace
}  // namespace argand::ir
