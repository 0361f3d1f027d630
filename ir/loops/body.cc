#include "ir/loops/body.h"

#include <numeric>

#include "ir/plan/nodes.h"

namespace argand::ir {
namespace {

using Kind = Node::Kind;

bool IsSmall(const IndexSpace& space, const Index& index) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const auto [low, high] = space.RangeOf(index);
  return -kLimit < low && high < kLimit && high - low < kLimit &&
         llvm::all_of(
             index.terms(),
             [&](const Index::Term& term) {
               const IndexSpace::Quotient* quotient = space.QuotientOf(term.variable);
               return std::abs(term.coefficient) < kLimit &&
                      (quotient == nullptr || IsSmall(space, quotient->dividend));
             });
}

}  // namespace

llvm::SmallVector<int> Body::AxesWhere(bool reduced) const {
  return llvm::filter_to_vector(llvm::seq<int>(space.axes().size()),
                                [&](int axis) { return space.axes()[axis].reduced == reduced; });
}

llvm::SmallVector<const Node*> Body::NodesOf(Node::Kind kind) const {
  return llvm::filter_to_vector(llvm::make_pointer_range(nodes),
                                [&](const Node* node) { return node->kind == kind; });
}

llvm::SmallVector<const Store*> Body::StoresWhere(bool per_point) const {
  return llvm::filter_to_vector(llvm::make_pointer_range(stores),
                                [&](const Store* store) { return store->per_point == per_point; });
}

std::optional<Shape> Body::NearOffsets(const Index& index, int axis, int64_t lanes) const {
  const bool is_cut = band && band->axis == axis;
  return space.NearOffsets(index, axis, lanes,
                           is_cut ? std::gcd(lanes, space.axes()[axis].extent) : lanes);
}

int64_t Body::SizeOf(int64_t buffer) const {
  if (const auto& window = buffers[buffer].window) return window->count;
  const mlir::Value storage = buffers[buffer].storage;
  if (!band || !plan::StaysInChain(storage)) return ir::SizeOf(storage);
  return ir::SizeOf(storage) / (space.RangeOf(Index::Of(band->variable)).high + 1);
}

int64_t Body::BytesOf(int64_t buffer) const {
  return SizeOf(buffer) * ByteSize(DTypeOf(buffers[buffer].storage));
}

bool Body::HasBinsAlong(int axis) const {
  return llvm::any_of(NodesOf(Kind::kFft),
                      [&](const Node* bin) { return (space.AxesOf(bin->index) >> axis & 1) != 0; });
}

bool Body::ChecksIndices() const {
  return llvm::any_of(nodes,
                      [](const Node& node) { return isa_and_nonnull<CheckIndexOp>(node.op); });
}

int Body::phases() const {
  int last = 0;
  for (const Store& store : stores) last = std::max(last, store.phase());
  return last + 1;
}

bool Body::LanesAgree(const Node& guard, int axis, int64_t lanes) const {
  if (!guard.operands.empty() && !LanesAgree(*guard.operands[0], axis, lanes)) return false;
  const std::optional<int64_t> stride = space.StrideOf(guard.index, axis);
  const bool bands_agree = !band || band->axis != axis || space.axes()[axis].extent % lanes == 0;
  return stride == 0 || (stride == 1 && bands_agree && guard.number % lanes == 0 &&
                         AlignedLanes(guard.index, axis, lanes) == lanes);
}

// No schedule counts the rows and their points with one counter.
bool Body::FitsIn32Bits() const {
  return IsSmall(space, space.Flat(/*reduced=*/false)) &&
         IsSmall(space, space.Flat(/*reduced=*/true)) &&
         llvm::all_of(stores, [&](const Store& store) { return IsSmall(space, store.index); }) &&
         llvm::all_of(nodes, [&](const Node& node) {
           return IsSmall(space, node.index) && IsSmall(space, node.number);
         });
}

void Body::NarrowBuffers(int64_t alignment) {
  // With fewer slices of a tensor, there is little code to share.
  constexpr int kFewestSlices = 8;
  std::vector<IndexSpace::Range> reached(buffers.size(), {INT64_MAX, INT64_MIN});
  for (const Node* load : NodesOf(Kind::kLoad)) {
    const auto [low, high] = space.RangeOf(load->index);
    IndexSpace::Range& all = reached[load->number];
    all = {std::min(all.low, low), std::max(all.high, high)};
  }
  for (auto [buffer, range] : llvm::zip_equal(buffers, reached)) {
    // A guarded load's index may run beyond the tensor.
    const int64_t low = std::max<int64_t>(range.low, 0);
    const int64_t high = std::min(range.high, ir::SizeOf(buffer.storage) - 1);
    if (buffer.written || low > high || high - low >= ir::SizeOf(buffer.storage) / kFewestSlices ||
        !buffer.storage.hasNUsesOrMore(kFewestSlices)) {
      continue;
    }
    const int64_t step = llvm::divideCeil(alignment, ByteSize(DTypeOf(buffer.storage)));
    const int64_t first = low / step * step;
    buffer.window = {first, high + 1 - first};
  }
  for (Node& node : nodes) {
    if (node.kind != Kind::kLoad) continue;
    if (const auto& window = buffers[node.number].window) node.index = node.index - window->first;
  }
}

int64_t AlignedLanes(const Index& index, int axis, int64_t lanes) {
  int64_t aligned = std::gcd(lanes, index.offset());
  for (auto [variable, coefficient] : index.terms()) {
    if (variable != axis) aligned = std::gcd(aligned, coefficient);
  }
  return aligned;
}

Nodes Reach(llvm::ArrayRef<const Node*> roots, llvm::function_ref<bool(const Node*)> follow) {
  Nodes nodes(roots.begin(), roots.end());
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Node* node = nodes[next];
    if (node->kind < Kind::kReduce && (!follow || follow(node))) nodes.insert_range(node->operands);
  }
  return nodes;
}

}  // namespace argand::ir
