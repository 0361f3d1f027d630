#include "codegen/placement.h"

#include "ir/collectives.h"
#include "ir/kernels.h"
#include "ir/signature.h"

namespace argand::codegen {
namespace {

std::optional<int64_t> OffsetInWorld(mlir::Value value) {
  const auto argument = dyn_cast<mlir::BlockArgument>(value);
  if (argument && ir::IsWorldInput(argument, ir::kRankInput)) return 0;
  if (argument && ir::IsWorldInput(argument, ir::kWorldSizeInput)) return sizeof(int64_t);
  return std::nullopt;
}

}  // namespace

int64_t ConstantPool::OffsetOf(mlir::DenseElementsAttr constant) {
  constexpr size_t kAlignment = 256;
  const auto [known, is_new] =
      offsets_.try_emplace(constant, llvm::alignTo(bytes_.size(), kAlignment));
  if (is_new) {
    const Array array = ir::ToArray(constant);
    bytes_.resize(known->second + array.bytes().size());
    std::memcpy(&bytes_[known->second], array.bytes().data(), array.bytes().size());
  }
  return known->second;
}

Placement::Placement(mlir::func::FuncOp function, schema::EntryT& entry, ConstantPool& constants)
    : constants_(constants) {
  const auto add = [&](mlir::Value value, llvm::StringRef name, schema::Role role) {
    named_[value] = entry.buffers.size();
    auto& buffer = *entry.buffers.emplace_back(std::make_unique<schema::NamedBufferT>());
    buffer.name = name;
    buffer.role = role;
    buffer.dtype = static_cast<schema::DType>(ir::DTypeOf(value));
    buffer.shape = ir::ShapeOf(value).vec();
  };
  for (mlir::BlockArgument argument : function.getArguments()) {
    if (OffsetInWorld(argument)) continue;
    const ir::Port port = ir::ArgumentPort(function, argument.getArgNumber());
    add(argument, port.name, port.is_state ? schema::Role::State : schema::Role::Input);
  }
  for (auto [number, result] : llvm::enumerate(ir::ReturnOf(function)->getOperands())) {
    const ir::Port port = ir::ResultPort(function, number);
    if (!port.is_state) {
      add(result, port.name, schema::Role::Output);
    } else if (const mlir::Value state = ir::StorageOf(result); state != result) {
      entry.buffers[named_[state]]->updated = true;
    }
  }
}

schema::Operand Placement::OperandFor(mlir::Value value, bool written, int64_t skipped) const {
  value = ir::StorageOf(value);
  int64_t offset = skipped * ByteSize(ir::DTypeOf(value));
  const int64_t bytes = ir::BytesOf(value) - offset;
  if (const auto named = named_.find(value); named != named_.end()) {
    return {offset, bytes, named->second, schema::Space::Named, written};
  }
  if (const std::optional<int64_t> place = OffsetInWorld(value)) {
    return {*place, bytes, 0, schema::Space::World, written};
  }
  if (auto constant = value.getDefiningOp<ir::ConstantOp>()) {
    offset += constants_.OffsetOf(constant.getValue());
    return {offset, bytes, 0, schema::Space::Constants, written};
  }
  const auto result = cast<mlir::OpResult>(value);
  const auto offsets = result.getOwner()->getAttrOfType<mlir::DenseI64ArrayAttr>(ir::kOffsetsAttr);
  return {offset + offsets[result.getResultNumber()], bytes, 0, schema::Space::Arena, written};
}

schema::Operand Placement::FaultFlag(bool written) {
  return {0, 2 * sizeof(int64_t), 0, schema::Space::Fault, written};
}

}  // namespace argand::codegen
