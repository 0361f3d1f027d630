// MLIR's types and constants in Argand's terms.
#pragma once

#include <optional>
#include <string>

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#include "support/array.h"

namespace argand::ir {

using Dims = llvm::ArrayRef<int64_t>;

// Whether `type` is a tensor of one of the ten dtypes, with a static shape whose size fits an i64.
bool IsTensorType(mlir::Type type);

mlir::Type ElementType(mlir::MLIRContext* context, DType dtype);
mlir::RankedTensorType TensorType(mlir::MLIRContext* context, DType dtype, Dims shape);

// These take types and values for which IsTensorType holds.
DType DTypeOf(mlir::Type tensor);
inline DType DTypeOf(mlir::Value tensor) { return DTypeOf(tensor.getType()); }
inline Dims ShapeOf(mlir::Type tensor) { return cast<mlir::RankedTensorType>(tensor).getShape(); }
inline Dims ShapeOf(mlir::Value tensor) { return ShapeOf(tensor.getType()); }
inline int64_t SizeOf(mlir::Value tensor) { return ElementCount(ShapeOf(tensor)); }
inline int64_t BytesOf(mlir::Value tensor) { return SizeOf(tensor) * ByteSize(DTypeOf(tensor)); }

// "f32[32,128]".
inline std::string NameOf(mlir::Type tensor) { return TypeName(DTypeOf(tensor), ShapeOf(tensor)); }
inline std::string NameOf(mlir::Value tensor) { return NameOf(tensor.getType()); }
using argand::NameOf;

// The shape that both broadcast to, if there is one.
std::optional<Shape> BroadcastShapes(Dims a, Dims b);

mlir::DenseIntOrFPElementsAttr ToAttribute(mlir::MLIRContext* context, const Array& array);
Array ToArray(mlir::DenseElementsAttr attribute);

// The one element of an attribute that repeats it, as a 0-d array.
Array SplatElement(mlir::DenseElementsAttr splat);

}  // namespace argand::ir
