// The part of Scope that reads and writes buffers.
#include <map>

#include "codegen/sections/scalars.h"
#include "codegen/sections/scope.h"
#include "codegen/values/control_flow.h"
#include "codegen/values/lanes.h"
#include "codegen/values/memory.h"

namespace argand::codegen {
namespace {

int64_t PartsOf(DType dtype) { return IsComplex(dtype) ? 2 : 1; }

// The type that steps over whole elements, both parts of a complex one.
mlir::Type StepType(mlir::Builder& builder, DType dtype) {
  return WithLanes(MemoryType(builder, dtype), PartsOf(dtype));
}

std::optional<Val> Both(std::optional<Val> mask, std::optional<Val> condition, int64_t lanes) {
  if (!condition) return mask;
  return mask ? *mask & Spread(*condition, lanes) : Spread(*condition, lanes);
}

// Without mask registers, a masked store takes tens of cycles, or a branch for each lane.
bool HasMaskRegisters(const passes::Target& target) {
  return llvm::is_contained(target.features, "avx512f");
}

// Where the target has no masked load, LLVM makes a branch for each lane.
bool HasMaskedLoads(const passes::Target& target, DType dtype) {
  return HasMaskRegisters(target) ||
         (ByteSize(RealOf(dtype)) >= 4 && llvm::is_contained(target.features, "avx2"));
}

}  // namespace

Scope::Spacing Scope::SpacingOf(const ir::Index& index) const {
  if (vector_binding() == nullptr) return Spacing::kUniform;
  const std::optional<Shape> offsets = OffsetsOf(index);
  if (!offsets) return Spacing::kScattered;
  if (llvm::all_equal(*offsets)) return Spacing::kUniform;
  if (llvm::equal(*offsets, llvm::seq(vector_binding()->lanes))) return Spacing::kAdjacent;
  return section_.target.has_simd ? Spacing::kStrided : Spacing::kScattered;
}

std::optional<Shape> Scope::OffsetsOf(const ir::Index& index) const {
  const Binding& vector = *vector_binding();
  if (!section_.target.has_simd && !section_.body.space.StrideOf(index, vector.axis)) {
    return std::nullopt;
  }
  const ir::Index moving =
      vector.run ? ir::Index::Of(vector.axis, index.coefficient(vector.axis)) : index;
  return section_.body.NearOffsets(moving, vector.axis, vector.lanes);
}

Strided Scope::LayoutOf(const ir::Index& index, DType dtype) const {
  return {*OffsetsOf(index), PartsOf(dtype)};
}

// A step for each set of axes, the innermost last, so that LLVM can hoist the others.
Val Scope::Address(int64_t buffer, const ir::Index& index) {
  const DType dtype = ir::DTypeOf(section_.body.buffers[buffer].storage);
  std::map<ir::AxisSet, ir::Index> steps = {{0, index.offset()}};
  for (auto [variable, coefficient] : index.terms()) {
    const ir::Index term = ir::Index::Of(variable, coefficient);
    ir::Index& step = steps[section_.body.space.AxesOf(term)];
    step = step + term;
  }
  Val pointer = section_.buffers[buffer];
  for (const auto& [axes, step] : steps) {
    pointer = Advance(pointer, StepType(section_.builder(), dtype), FirstIndex(step));
  }
  return pointer;
}

int64_t Scope::AlignmentOf(const ir::Index& index, DType dtype, int64_t lanes) const {
  if (section_.target.alignment == 1) return ByteSize(RealOf(dtype));
  const int64_t elements = lanes == 1 ? 1 : AlignedLanes(index, vector_binding()->axis, lanes);
  return std::min(elements * ByteSize(dtype), section_.target.alignment);
}

void Scope::PrefetchAhead(Val pointer, const ir::Index& index, DType dtype, bool writes) const {
  constexpr int64_t kFarBytes = 512, kLineBytes = 64;
  if (!ahead_) return;
  const auto [axis, steps] = *ahead_;
  const int64_t stride = index.coefficient(axis) * ByteSize(dtype);
  if (axis != vector_binding()->axis && !section_.body.space.StrideOf(index, axis)) return;
  if (std::abs(stride * (axis == vector_binding()->axis ? steps : 1)) < kFarBytes) return;
  for (int64_t at = 0; at < LayoutOf(index, dtype).count() * ByteSize(dtype); at += kLineBytes) {
    Prefetch(Advance(pointer, section_.builder().getI8Type(), steps * stride + at), writes);
  }
}

// A complex load gives the parts interleaved. Where the condition fails, any value will do.
Val Scope::Read(const Node& load) {
  std::optional<Val> condition;
  if (!load.operands.empty()) condition = Evaluate(load.operands[0]);
  const Spacing spacing = SpacingOf(load.index);
  const bool lanes_agree = !condition || LanesOf(*condition) == 1;
  const int64_t lanes = spacing == Spacing::kUniform && lanes_agree ? 1 : vector_binding()->lanes;
  if (!section_.target.has_simd) return FromMemory(ReadOnGpu(load, lanes, condition), load.dtype);
  if (lanes > 1) {
    const bool is_near = spacing == Spacing::kAdjacent || spacing == Spacing::kStrided;
    return FromMemory(is_near ? ReadNear(load, condition) : ReadScattered(load, condition),
                      load.dtype);
  }
  const mlir::Type part = MemoryType(section_.builder(), load.dtype);
  const int64_t alignment = ByteSize(RealOf(load.dtype));
  const Val pointer =
      condition ? AddressOrStart(load, *condition) : Address(load.number, load.index);
  if (!IsComplex(load.dtype)) return FromMemory(Load(pointer, part, alignment), load.dtype);
  // Loaded alone, each part can be broadcast straight from memory.
  return Join({Load(pointer, part, alignment), Load(Advance(pointer, part, 1), part, alignment)});
}

Val Scope::ReadOnGpu(const Node& load, int64_t lanes, std::optional<Val> condition) {
  const bool lanes_agree = !condition || LanesOf(*condition) == 1;
  if (lanes > 1 && (SpacingOf(load.index) != Spacing::kAdjacent || !lanes_agree)) {
    return ReadScattered(load, condition);
  }
  const mlir::Type type =
      WithLanes(MemoryType(section_.builder(), load.dtype), lanes * PartsOf(load.dtype));
  return LoadIf(condition, Address(load.number, load.index), type,
                AlignmentOf(load.index, load.dtype, lanes));
}

// Where the condition fails this is the buffer's start, so that the load needs no branch or mask.
Val Scope::AddressOrStart(const Node& load, Val condition) {
  return Advance(section_.buffers[load.number], StepType(section_.builder(), load.dtype),
                 Select(condition, FirstIndex(load.index), 0));
}

// A masked load from a page that is not mapped takes hundreds of cycles, even with no lane set. So
// a vector that lies wholly outside the buffer, as for another part of a `concat`, moves to its
// start.
Val Scope::AddressNearBuffer(const Node& load, const Strided& layout) {
  constexpr int64_t kNearBytes = 1024;
  const int64_t size = section_.body.SizeOf(load.number), near = kNearBytes / ByteSize(load.dtype);
  const auto [low, high] = section_.body.space.RangeOf(load.index);
  if (low > -near && high < size + near) return Address(load.number, load.index);
  const Val last = FirstIndex(load.index + (layout.low() + layout.count() - 1));
  return AddressOrStart(load, LessUnsigned(last, size + layout.count() - 1));
}

Val Scope::ReadNear(const Node& load, std::optional<Val> condition) {
  const Strided layout = LayoutOf(load.index, load.dtype);
  const int64_t room = section_.body.SizeOf(load.number) - layout.count();
  const bool redirects = condition && LanesOf(*condition) == 1 && layout.low() == 0 && room >= 0;
  const Val pointer = redirects   ? AddressOrStart(load, *condition)
                      : condition ? AddressNearBuffer(load, layout)
                                  : Address(load.number, load.index);
  PrefetchAhead(pointer, load.index, load.dtype, /*writes=*/false);
  const auto read = [&](std::optional<Val> mask) {
    return Vals{LoadStrided(pointer, MemoryType(section_.builder(), load.dtype), layout, mask)};
  };
  const std::optional<Val> mask =
      Both(vector_binding()->mask, redirects ? std::nullopt : condition, layout.lanes());
  if (!mask || room < 0 || HasMaskedLoads(section_.target, load.dtype)) return read(mask)[0];
  // Unwanted lanes do no harm, except at the buffer's two ends.
  const Val low = FirstIndex(load.index + layout.low());
  return Choose((low >= 0) & (low <= room), [&] { return read(std::nullopt); },
                [&] { return read(mask); })[0];
}

Val Scope::ReadScattered(const Node& load, std::optional<Val> condition) {
  mlir::Builder& builder = section_.builder();
  const mlir::Type element = MemoryType(builder, load.dtype);
  const mlir::Type step = StepType(builder, load.dtype);
  const Val buffer = section_.buffers[load.number];
  const Binding& vector = *vector_binding();
  const auto lane_by_lane = [&](llvm::function_ref<Val(int64_t lane)> read) {
    Vals scalars;
    for (int64_t lane = 0; lane < vector.lanes; ++lane) {
      const Val loaded = read(lane);
      for (int64_t part = 0; part < LanesOf(loaded); ++part) scalars.push_back(Lane(loaded, part));
    }
    return Join(scalars);
  };
  // On most CPUs a gather instruction takes longer than a load for each lane.
  const std::optional<int64_t> stride = section_.body.space.StrideOf(load.index, vector.axis);
  if (section_.target.has_simd && stride && !vector.mask && !condition) {
    const Val first = Address(load.number, load.index);
    return lane_by_lane([&](int64_t lane) {
      return Load(Advance(first, step, lane * *stride), step, ByteSize(RealOf(load.dtype)));
    });
  }
  const Val index = Spread(LaneIndex(load.index), vector.lanes);
  if (!section_.target.has_simd) {
    return lane_by_lane([&](int64_t lane) {
      return LoadIf(condition ? std::optional(Lane(*condition, lane)) : std::nullopt,
                    Advance(buffer, step, Lane(index, lane)), step, ByteSize(load.dtype));
    });
  }
  const std::optional<Val> mask = Both(vector.mask, condition, vector.lanes);
  const Val real = Gather(Advance(buffer, step, index), element, mask);
  if (!IsComplex(load.dtype)) return real;
  return Interleave(real, Gather(Advance(Advance(buffer, element, 1), step, index), element, mask));
}

void Scope::Write(llvm::ArrayRef<const Store*> stores) {
  const auto values = llvm::map_to_vector(stores, [&](const Store* store) {
    return llvm::map_to_vector<2>(store->parts, [&](const Node* part) { return Evaluate(part); });
  });
  for (auto [store, parts] : llvm::zip_equal(stores, values)) Write(*store, parts);
}

void Scope::Write(const Store& store, llvm::ArrayRef<Val> parts) {
  mlir::Builder& builder = section_.builder();
  const DType dtype = ir::DTypeOf(section_.body.buffers[store.buffer].storage);
  const mlir::Type step = StepType(builder, dtype);
  const Val buffer = section_.buffers[store.buffer];
  const Spacing spacing = SpacingOf(store.index);
  const int64_t lanes = spacing == Spacing::kUniform ? 1 : vector_binding()->lanes;
  const std::optional<Val> mask = lanes == 1 ? std::nullopt : vector_binding()->mask;
  const auto stored =
      llvm::map_to_vector<2>(parts, [&](Val part) { return ToMemory(Spread(part, lanes), dtype); });
  if (spacing == Spacing::kScattered) {
    for (auto [number, part] : llvm::enumerate(stored)) {
      const Val start = Advance(buffer, MemoryType(builder, dtype), number);
      Scatter(Advance(start, step, LaneIndex(store.index)), part, mask);
    }
    return;
  }
  const Val pointer = Address(store.buffer, store.index);
  const Val value = IsComplex(dtype) ? Interleave(stored[0], stored[1]) : stored[0];
  if (lanes > 1) PrefetchAhead(pointer, store.index, dtype, /*writes=*/true);
  if (spacing == Spacing::kStrided) {
    return StoreStrided(pointer, value, LayoutOf(store.index, dtype), mask);
  }
  const int64_t alignment = AlignmentOf(store.index, dtype, lanes);
  if (!mask || HasMaskRegisters(section_.target)) {
    return StoreTo(pointer, value, alignment,
                   mask && IsComplex(dtype) ? Interleave(*mask, *mask) : mask);
  }
  const int64_t tail = section_.ExtentOf(vector_binding()->axis) % lanes;
  If(
      Lane(*mask, lanes - 1), [&] { StoreTo(pointer, value, alignment); },
      [&] { StoreFirstLanes(pointer, value, tail * PartsOf(dtype)); });
}

}  // namespace argand::codegen
