#include "codegen/dependencies.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLExtras.h"

namespace argand::codegen {
namespace {

bool Conflict(const schema::Operand& a, const schema::Operand& b) {
  if (a.space() != b.space() || a.buffer() != b.buffer()) return false;
  // Kernels that report a fault do so atomically, and need no order among themselves.
  if (a.space() == schema::Space::Fault) return a.written() != b.written();
  return (a.written() || b.written()) && a.offset() < b.offset() + b.bytes() &&
         b.offset() < a.offset() + a.bytes();
}

bool Conflict(const schema::NodeT& a, const schema::NodeT& b) {
  return llvm::any_of(a.operands, [&](const schema::Operand& x) {
    return llvm::any_of(b.operands, [&](const schema::Operand& y) { return Conflict(x, y); });
  });
}

}  // namespace

void AddDependencies(schema::EntryT& entry) {
  std::vector<llvm::BitVector> ancestors(entry.nodes.size(), llvm::BitVector(entry.nodes.size()));
  for (auto [number, node] : llvm::enumerate(entry.nodes)) {
    for (size_t earlier = number; earlier-- > 0;) {
      if (ancestors[number][earlier] || !Conflict(*node, *entry.nodes[earlier])) continue;
      node->after.push_back(earlier);
      ancestors[number] |= ancestors[earlier];
      ancestors[number].set(earlier);
    }
  }
}

}  // namespace argand::codegen
