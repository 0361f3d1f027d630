// Why a fusion did not take in the one that makes an input. The reason names the location of the
// body's argument, so every later dump keeps it and no pass has to know of it.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"
#include "mlir/IR/Value.h"

namespace argand::passes {

// Empty if there is none.
inline llvm::StringRef RefusalOf(mlir::Value argument) {
  const auto named = dyn_cast<mlir::NameLoc>(argument.getLoc());
  return named ? named.getName().getValue() : "";
}

// The first reason stays.
inline void SetRefusal(mlir::Value argument, llvm::StringRef reason) {
  if (!RefusalOf(argument).empty()) return;
  const auto name = mlir::StringAttr::get(argument.getContext(), reason);
  argument.setLoc(mlir::NameLoc::get(name, argument.getLoc()));
}

}  // namespace argand::passes
