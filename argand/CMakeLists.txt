argand_library(argand MLIR
  SOURCES argand.cc
  PUBLIC argand_frontend argand_runtime
  PRIVATE argand_codegen)
