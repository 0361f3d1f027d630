argand_test(compatibility_test STAND_IN SOURCES version_1_test.cc LIBRARIES argand_runtime)
set_property(SOURCE version_1_test.cc PROPERTY COMPILE_DEFINITIONS
  ARGAND_STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/Inputs" $<$<BOOL:${ARGAND_HAS_CUDA}>:ARGAND_HAS_CUDA>)
