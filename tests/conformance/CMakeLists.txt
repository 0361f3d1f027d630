argand_library(argand_conformance
  SOURCES runner.cc
  PUBLIC argand GTest::gtest
  PRIVATE argand_test_module)
target_compile_definitions(argand_conformance PRIVATE ARGAND_HAS_CUDA=$<BOOL:${ARGAND_HAS_CUDA}>)

argand_test(conformance_test STAND_IN SOURCES indexed_test.cc kernels_test.cc LIBRARIES argand_conformance)
