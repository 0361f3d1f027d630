#include "codegen/cuda/accesses.h"

#include <numeric>

#include "codegen/cuda/schedules.h"

namespace argand::codegen::cuda {
namespace {

constexpr int64_t kLineBytes = 128;

// An index that is loaded from memory is unknown here, so a pseudo-random value stands for it.
int64_t ValueAt(const ir::IndexSpace& space, const ir::Index& index, const Point& point) {
  constexpr int64_t kJump = 7919;
  int64_t sum = index.offset();
  for (auto [variable, coefficient] : index.terms()) {
    int64_t value = 0;
    if (space.IsAxis(variable)) {
      value = point[variable];
    } else if (const auto* quotient = space.QuotientOf(variable)) {
      value = llvm::divideFloorSigned(ValueAt(space, quotient->dividend, point), quotient->divisor);
    } else {
      const ir::Index lookup = ir::Index::Of(variable);
      for (auto [axis, coordinate] : llvm::enumerate(point)) {
        if ((space.AxesOf(lookup) >> axis & 1) == 0) continue;
        value = (value + coordinate) * kJump % (space.RangeOf(lookup).high + 1);
      }
    }
    sum += coefficient * value;
  }
  return sum;
}

// How many of a thread's lanes one request serves.
int64_t LanesPerRequest(const Body& body, const Access& access, const WarpPoints& warp) {
  if (warp.lanes == 1) return 1;
  const bool is_guarded = access.load != nullptr && !access.load->operands.empty();
  if (is_guarded && !body.LanesAgree(*access.load->operands[0], warp.axis, warp.lanes)) return 1;
  const std::optional<int64_t> stride = body.space.StrideOf(*access.index, warp.axis);
  if (stride == 0) return warp.lanes;
  return stride == 1 ? AlignedLanes(*access.index, warp.axis, warp.lanes) : 1;
}

// A warp's requests, and what each of them touches.
struct Footprint {
  int64_t requests, sectors, lines;
};

Footprint FootprintOf(const Body& body, const Access& access, const WarpPoints& warp) {
  llvm::SmallVector<int64_t, kWarpThreads> addresses;
  for (const Point& thread : warp.threads) {
    addresses.push_back(ValueAt(body.space, *access.index, thread) * ByteSize(access.dtype));
  }
  llvm::sort(addresses);
  // How many aligned blocks of this size the warp touches.
  const auto touched = [&](int64_t bytes) -> int64_t {
    auto blocks = addresses;
    for (int64_t& block : blocks) block = llvm::divideFloorSigned(block, bytes);
    return llvm::unique(blocks) - blocks.begin();
  };
  return {warp.lanes / LanesPerRequest(body, access, warp), touched(kSectorBytes),
          touched(kLineBytes)};
}

}  // namespace

Order InMemoryOrder(const Access& access, Order axes) {
  std::ranges::sort(axes, {}, [&](int axis) {
    const int64_t stride = std::abs(access.index->coefficient(axis));
    return std::tuple(stride != 0, -stride, axis);
  });
  return axes;
}

void WarpPoints::Move(llvm::ArrayRef<int> order, ir::Dims extents, int64_t step) {
  for (int moved : llvm::reverse(order)) {
    const int64_t width = moved == axis ? lanes : 1, steps = extents[moved] / width;
    threads.back()[moved] = step % steps * width;
    step /= steps;
  }
}

WarpPoints FirstWarp(llvm::ArrayRef<int> order, ir::Dims extents, int64_t lanes) {
  WarpPoints warp{.axis = order.back(), .lanes = lanes};
  for (int64_t thread = 0; thread < kWarpThreads; ++thread) {
    warp.threads.emplace_back(extents.size(), 0);
    warp.Move(order, extents, thread);
  }
  return warp;
}

int64_t CacheCyclesOf(const Body& body, const Access& access, const WarpPoints& warp) {
  // Wide accesses are served to a part of the warp at a time.
  const int64_t bytes = LanesPerRequest(body, access, warp) * ByteSize(access.dtype);
  const int64_t together = std::min(kLineBytes / bytes, kWarpThreads);
  WarpPoints part = warp;
  part.threads.truncate(together);
  const Footprint footprint = FootprintOf(body, access, part);
  return footprint.requests * footprint.lines * (kWarpThreads / together);
}

double CostOf(const Body& body, const Access& access, const WarpPoints& warp) {
  constexpr double kLine = 8, kRequest = 24;
  const auto [requests, sectors, lines] = FootprintOf(body, access, warp);
  return requests * (kSectorBytes * sectors + kLine * lines + kRequest);
}

int64_t MostLanes(const Body& body, llvm::ArrayRef<Access> accesses, int axis, int64_t extent,
                  int64_t vector_bytes) {
  int64_t widest = 4;
  for (const Access& access : accesses) {
    if (body.space.StrideOf(*access.index, axis) != 1) continue;
    widest = std::max(widest, ByteSize(access.dtype));
  }
  return std::gcd(vector_bytes / widest, extent);
}

Shape ExtentsOf(const Body& body) {
  Shape extents;
  for (const ir::Axis& axis : body.space.axes()) extents.push_back(axis.extent);
  return extents;
}

}  // namespace argand::codegen::cuda
