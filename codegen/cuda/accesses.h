// What a warp's loads and stores would touch, for comparing ways to assign points to threads.
#pragma once

#include "codegen/sections/section.h"

namespace argand::codegen::cuda {

// Axes, the one that changes slowest first.
using Order = llvm::SmallVector<int>;

// `axes` in the order that walks through memory most nearly in sequence.
Order InMemoryOrder(const Access& access, Order axes);

// A coordinate for each axis.
using Point = llvm::SmallVector<int64_t, 8>;

// The points of a warp's threads, each the first of `lanes` along `axis`.
struct WarpPoints {
  llvm::SmallVector<Point, 32> threads;
  int axis;
  int64_t lanes;

  // Sets the last thread's coordinates along `order` as BindInOrder would, in a box of `extents`.
  void Move(llvm::ArrayRef<int> order, ir::Dims extents, int64_t step);
};

// The first warp's, where threads take the points of a box in order.
WarpPoints FirstWarp(llvm::ArrayRef<int> order, ir::Dims extents, int64_t lanes);

// The cycles for which the warp's access occupies the first-level cache, which serves a line in
// each.
int64_t CacheCyclesOf(const Body& body, const Access& access, const WarpPoints& warp);

// What the warp's access costs, in bytes: the sectors, and a little for each line and request.
double CostOf(const Body& body, const Access& access, const WarpPoints& warp);

// The most lanes that divide `extent`, and keep each access along `axis` within `vector_bytes`.
int64_t MostLanes(const Body& body, llvm::ArrayRef<Access> accesses, int axis, int64_t extent,
                  int64_t vector_bytes);

Shape ExtentsOf(const Body& body);

}  // namespace argand::codegen::cuda
