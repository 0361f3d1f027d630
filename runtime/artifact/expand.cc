#include "runtime/artifact/expand.h"

#include <map>
#include <span>

#include "runtime/artifact/checks.h"
#include "support/limits.h"

namespace argand {
namespace {

// Bytes are limited too, since a few nodes with long names or many operands could fill any memory.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// A fuzzer would take the largest valid artifacts for hangs.
constexpr int64_t kMaxNodes = 1000, kMaxMiB = 4;
#else
constexpr int64_t kMaxNodes = kMaxOps, kMaxMiB = 512;
#endif

// What a list grows to. The bytes also stand for time, so an empty trip has some. They are doubles
// so that products of trips cannot wrap around.
struct Size {
  void Add(const Size& other, double times = 1) {
    // Staying finite keeps a product with no trips at 0.
    constexpr double kCeiling = 0x1p64;
    nodes = std::min(nodes + other.nodes * times, kCeiling);
    bytes = std::min(bytes + other.bytes * times, kCeiling);
  }

  double nodes = 0;
  double bytes = 0;
};

absl::StatusOr<Size> Measure(const NodeList& nodes, int depth);

// Also checks all that copying and saving the node rely on, even if it has no trip.
absl::StatusOr<Size> Measure(const schema::NodeT& node, int depth) {
  ARGAND_RETURN_IF_ERROR(CheckKnown("the kind of work", node.work.type));
  if (node.work.value == nullptr) return InvalidArgument("it holds no work");
  if (depth > 0 && !node.sections.empty()) return InvalidArgument("a nested node has sections");
  Size size{.nodes = 1};
  size.bytes += sizeof node + node.name.size() + std::span(node.operands).size_bytes() +
                std::span(node.lines).size_bytes();
  if (const schema::RepeatT* repeat = node.work.AsRepeat()) {
    if (!node.operands.empty()) return InvalidArgument("a Repeat has no operands");
    ARGAND_RETURN_IF_ERROR(CheckRange("the count of trips", repeat->trips, 0));
    ARGAND_ASSIGN_OR_RETURN(Size trip, Measure(repeat->nodes, depth + 1));
    trip.bytes += sizeof(NodeList);
    size.nodes = 0;
    size.bytes += repeat->places.size() * sizeof(schema::PlaceT);
    size.Add(trip, repeat->trips);
  } else if (const schema::ConditionalT* conditional = node.work.AsConditional()) {
    ARGAND_ASSIGN_OR_RETURN(const Size body, Measure(conditional->nodes, depth + 1));
    size.Add(body);
  } else {
    flatbuffers::FlatBufferBuilder builder;
    node.work.Pack(builder);
    size.bytes += builder.GetSize();
  }
  return size;
}

absl::StatusOr<Size> Measure(const NodeList& nodes, int depth) {
  ARGAND_RETURN_IF_ERROR(CheckRange("the depth of nested nodes", depth, 0, kMaxNodeDepth));
  Size total;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const absl::StatusOr<Size> size = Measure(*nodes[i], depth);
    ARGAND_RETURN_IF_ERROR(InNode(size.status(), i, *nodes[i]));
    total.Add(*size);
  }
  return total;
}

// Where the expansion of a Repeat stands.
struct Trip {
  // Null for the outermost.
  const Trip* enclosing;
  std::map<uint32_t, const schema::PlaceT*> places;
  int64_t number = 0;
};

// Follows places outwards from `trip`, until the operand is in a space that does not move.
absl::StatusOr<schema::Operand> Resolve(schema::Operand operand, const Trip* trip) {
  for (; operand.space() == schema::Space::Moving; trip = trip->enclosing) {
    if (trip == nullptr) return InvalidArgument("no enclosing Repeat has place ", operand.buffer());
    const auto found = trip->places.find(operand.buffer());
    if (found == trip->places.end()) continue;
    const schema::PlaceT& place = *found->second;
    const int64_t t = trip->number;
    const schema::Operand* start = (t == 0       ? place.first
                                    : t % 2 == 0 ? place.even
                                                 : place.odd)
                                       .get();
    if (start == nullptr)
      return InvalidArgument("place ", place.number, " lies nowhere on trip ", t);
    const __int128 offset =
        static_cast<__int128>(t) * place.stride + start->offset() + operand.offset();
    if (offset < INT64_MIN || offset > INT64_MAX) {
      return InvalidArgument("the offset of place ", place.number, " overflows on trip ", t);
    }
    operand = {static_cast<int64_t>(offset), operand.bytes(), start->buffer(), start->space(),
               operand.written()};
  }
  return operand;
}

absl::Status Append(const NodeList& nodes, const Trip* trip, NodeList& expanded);

absl::Status AppendTrips(const schema::RepeatT& repeat, const Trip* enclosing, NodeList& expanded) {
  Trip trip{enclosing};
  for (const auto& place : repeat.places) {
    if (!trip.places.emplace(place->number, place.get()).second) {
      return InvalidArgument("two places have the number ", place->number);
    }
  }
  for (; trip.number < repeat.trips; ++trip.number) {
    ARGAND_RETURN_IF_ERROR(Append(repeat.nodes, &trip, expanded));
  }
  return absl::OkStatus();
}

absl::Status Append(const schema::NodeT& node, const Trip* trip, NodeList& expanded) {
  if (const schema::RepeatT* repeat = node.work.AsRepeat()) {
    return AppendTrips(*repeat, trip, expanded);
  }
  schema::NodeT& copy = *expanded.emplace_back(std::make_unique<schema::NodeT>());
  copy.name = node.name;
  copy.lines = node.lines;
  copy.cycles = node.cycles;
  for (const auto& section : node.sections) {
    copy.sections.push_back(std::make_unique<schema::SectionT>(*section));
  }
  copy.operands = node.operands;
  for (schema::Operand& operand : copy.operands) {
    ARGAND_ASSIGN_OR_RETURN(operand, Resolve(operand, trip));
  }
  const schema::ConditionalT* conditional = node.work.AsConditional();
  if (conditional == nullptr) {
    copy.work = node.work;
    return absl::OkStatus();
  }
  schema::ConditionalT test;
  test.negated = conditional->negated;
  test.loops = conditional->loops;
  copy.work.Set(std::move(test));
  return Append(conditional->nodes, trip, copy.work.AsConditional()->nodes);
}

absl::Status Append(const NodeList& nodes, const Trip* trip, NodeList& expanded) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    ARGAND_RETURN_IF_ERROR(InNode(Append(*nodes[i], trip, expanded), i, *nodes[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NodeList> Expander::Expand(const NodeList& compact) {
  ARGAND_ASSIGN_OR_RETURN(const Size size, Measure(compact, /*depth=*/0));
  nodes_ += size.nodes;
  bytes_ += size.bytes;
  if (nodes_ > kMaxNodes) {
    return InvalidArgument("its loops expand beyond the limit of ", kMaxNodes,
                           " nodes for an artifact");
  }
  if (bytes_ > kMaxMiB << 20) {
    return InvalidArgument("its loops expand beyond the limit of ", kMaxMiB,
                           " MiB for an artifact");
  }
  NodeList expanded;
  ARGAND_RETURN_IF_ERROR(Append(compact, /*trip=*/nullptr, expanded));
  return expanded;
}

}  // namespace argand
