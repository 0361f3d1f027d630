// Whether statements that repeat are also connected as the trips of a loop.
#pragma once

#include <map>

#include "passes/rolling/repeats.h"
#include "passes/rolling/statements.h"

namespace argand::passes {

inline constexpr char kOtherConnections[] = "its trips read earlier results in different ways";

// A result of a trip's statement.
struct Product {
  int64_t statement;
  unsigned result;

  auto operator<=>(const Product&) const = default;
};

// A product as it was so many trips ago.
struct Carry {
  Product product;
  int64_t age;

  auto operator<=>(const Carry&) const = default;
};

// Where one operand of a statement comes from, on all the trips.
struct Source {
  // Set if it is the same views of a product on each trip. An age of 0 is the trip's own.
  std::optional<Carry> within;
  // Otherwise its value on each trip, which the loop does not make.
  ir::Values values;
};

struct Match {
  int64_t end() const { return begin + trips * period; }
  int64_t PositionOf(int64_t trip, int64_t statement) const {
    return begin + trip * period + statement;
  }

  // The trip that the others are compared with. Carries have reached it from within.
  static constexpr int64_t kModel = kLeastTrips - 1;

  int64_t begin, period, trips = 0;
  // By statement and slot.
  std::vector<llvm::SmallVector<Source, 2>> sources;
  // What each carry starts with, which may still have to be reshaped, or if smaller broadcast.
  std::map<Carry, mlir::Value> starts;
  // Why there are no more trips, if the repeat has more.
  const char* obstacle = nullptr;
};

// As many trips as match from the repeat's beginning on, which has at least kLeastTrips.
Match MatchTrips(const Statements& statements, Repeat repeat);

// How far into the repeat the first trip should begin, for the least to be carried.
int64_t ChoosePhase(const Statements& statements, Repeat repeat);

}  // namespace argand::passes
