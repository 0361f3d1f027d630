argand_library(argand_test_module MLIR
  SOURCES test_module.cc
  PUBLIC argand_interpreter argand_passes)
