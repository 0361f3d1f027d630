argand_test(artifact_test SOURCES artifact_test.cc LIBRARIES argand_artifact)

add_library(runtime_test_kernels MODULE kernels.c)
set_target_properties(runtime_test_kernels PROPERTIES PREFIX "" OUTPUT_NAME kernels)

argand_library(runtime_test_programs SOURCES test_programs.cc PUBLIC argand_runtime)
target_compile_options(runtime_test_programs PRIVATE -O0)
target_compile_definitions(runtime_test_programs
  PRIVATE ARGAND_TEST_KERNELS="${CMAKE_CURRENT_BINARY_DIR}/kernels")
add_dependencies(runtime_test_programs runtime_test_kernels)

argand_test(runtime_test SOURCES cpu_test.cc step_test.cc LIBRARIES runtime_test_programs)
