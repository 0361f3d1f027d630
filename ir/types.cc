#include "ir/types.h"

#include "mlir/Dialect/Traits.h"

namespace argand::ir {
namespace {

std::optional<DType> MatchElementType(mlir::Type type) {
  if (auto complex = dyn_cast<mlir::ComplexType>(type)) {
    if (complex.getElementType().isF32()) return DType::kC64;
    if (complex.getElementType().isF64()) return DType::kC128;
  }
  if (type.isF32()) return DType::kF32;
  if (type.isF64()) return DType::kF64;
  if (type.isF16()) return DType::kF16;
  if (type.isBF16()) return DType::kBF16;
  if (type.isSignlessInteger(1)) return DType::kBool;
  if (type.isUnsignedInteger(8)) return DType::kU8;
  if (type.isSignlessInteger(32)) return DType::kI32;
  if (type.isSignlessInteger(64)) return DType::kI64;
  return std::nullopt;
}

}  // namespace

bool IsTensorType(mlir::Type type) {
  auto tensor = dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getEncoding()) return false;
  const std::optional<DType> dtype = MatchElementType(tensor.getElementType());
  return dtype && CheckedByteSize(*dtype, tensor.getShape());
}

mlir::Type ElementType(mlir::MLIRContext* context, DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return mlir::IntegerType::get(context, 1);
    case DType::kU8:
      return mlir::IntegerType::get(context, 8, mlir::IntegerType::Unsigned);
    case DType::kI32:
    case DType::kI64:
      return mlir::IntegerType::get(context, 8 * ByteSize(dtype));
    case DType::kF16:
      return mlir::Float16Type::get(context);
    case DType::kBF16:
      return mlir::BFloat16Type::get(context);
    case DType::kF32:
      return mlir::Float32Type::get(context);
    case DType::kF64:
      return mlir::Float64Type::get(context);
    case DType::kC64:
    case DType::kC128:
      return mlir::ComplexType::get(ElementType(context, RealOf(dtype)));
  }
}

mlir::RankedTensorType TensorType(mlir::MLIRContext* context, DType dtype, Dims shape) {
  return mlir::RankedTensorType::get(shape, ElementType(context, dtype));
}

DType DTypeOf(mlir::Type tensor) {
  return *MatchElementType(cast<mlir::RankedTensorType>(tensor).getElementType());
}

std::optional<Shape> BroadcastShapes(Dims a, Dims b) {
  llvm::SmallVector<int64_t> shape;
  if (!mlir::OpTrait::util::getBroadcastedShape(a, b, shape)) return std::nullopt;
  return Shape(shape.begin(), shape.end());
}

mlir::DenseIntOrFPElementsAttr ToAttribute(mlir::MLIRContext* context, const Array& array) {
  const auto type = TensorType(context, array.dtype(), array.shape());
  // MLIR packs bools into bits; the other dtypes are laid out as an Array is.
  if (array.dtype() == DType::kBool) {
    return cast<mlir::DenseIntOrFPElementsAttr>(mlir::DenseElementsAttr::get(
        type, llvm::ArrayRef<bool>(array.values<bool>().data(), array.size())));
  }
  return cast<mlir::DenseIntOrFPElementsAttr>(mlir::DenseElementsAttr::getFromRawBuffer(
      type, {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()}));
}

Array ToArray(mlir::DenseElementsAttr attribute) {
  Array array(DTypeOf(attribute.getType()), attribute.getType().getShape().vec());
  if (array.dtype() == DType::kBool) {
    llvm::copy(attribute.getValues<bool>(), array.values<bool>().begin());
    return array;
  }
  // A splat stores one element, which this repeats.
  const llvm::ArrayRef<char> raw = attribute.getRawData();
  for (size_t offset = 0; offset < array.bytes().size(); offset += raw.size()) {
    std::memcpy(array.bytes().data() + offset, raw.data(), raw.size());
  }
  return array;
}

Array SplatElement(mlir::DenseElementsAttr splat) {
  return ToArray(splat.resizeSplat(splat.getType().clone(Dims{})));
}

}  // namespace argand::ir
