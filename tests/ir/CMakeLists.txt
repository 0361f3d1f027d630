argand_library(argand_test_module MLIR
  SOURCES test_module.cc
  PUBLIC argand_interpreter argand_passes)

argand_test(interpreter_test
  SOURCES interpret_pointwise_test.cc interpret_tensor_ops_test.cc known_values.cc step_test.cc
  LIBRARIES argand_test_module)
argand_test(indexing_test MLIR SOURCES indexing_test.cc LIBRARIES argand_ir)
argand_test(promotion_test MLIR SOURCES promotion_test.cc LIBRARIES argand_ir)
