argand_library(argand_conformance
  SOURCES runner.cc
  PUBLIC argand GTest::gtest
  PRIVATE argand_test_module)
target_compile_definitions(argand_conformance PRIVATE ARGAND_HAS_CUDA=$<BOOL:${ARGAND_HAS_CUDA}>)

argand_test(conformance_test STAND_IN SOURCES indexed_test.cc kernels_test.cc LIBRARIES argand_conformance)
argand_test(numbers_test STAND_IN
  SOURCES composites_test.cc dtypes_test.cc known_answers_test.cc special_values_test.cc
  LIBRARIES argand_conformance ${CMAKE_DL_LIBS})
