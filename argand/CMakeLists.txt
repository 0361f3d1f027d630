argand_library(argand MLIR
  SOURCES argand.cc
  PUBLIC argand_frontend argand_gradcheck argand_runtime
  PRIVATE argand_codegen)

argand_library(argand_gradcheck MLIR
  SOURCES gradcheck.cc gradcheck/check.cc gradcheck/function.cc gradcheck/point.cc
  PUBLIC argand_frontend
  PRIVATE absl::str_format argand_interpreter argand_passes)
