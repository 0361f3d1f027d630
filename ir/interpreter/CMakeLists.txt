argand_library(argand_interpreter MLIR
  SOURCES elements.cc interpreter.cc pointwise.cc scalars.cc tensor_ops.cc
  PUBLIC argand_ir)
