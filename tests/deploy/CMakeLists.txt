argand_test(c_api_test STAND_IN SOURCES c_api_test.cc LIBRARIES argand_c runtime_test_programs)
if(ARGAND_HAS_CUDA)
  # It compiles the test programs' PTX.
  add_dependencies(c_api_test runtime_test)
  set_property(SOURCE c_api_test.cc PROPERTY COMPILE_DEFINITIONS ARGAND_HAS_CUDA)
endif()
