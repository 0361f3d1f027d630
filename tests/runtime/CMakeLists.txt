argand_test(artifact_test
  SOURCES artifact_test.cc dependencies_test.cc expand_test.cc scaling_test.cc stages_test.cc
          verify_convolution_test.cc
  LIBRARIES argand_artifact)

set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels)
add_library(runtime_test_kernels MODULE kernels.c)
set_target_properties(runtime_test_kernels PROPERTIES PREFIX "" OUTPUT_NAME kernels)

argand_library(runtime_test_programs SOURCES test_programs.cc PUBLIC argand_runtime)
target_compile_options(runtime_test_programs PRIVATE -O0)
target_compile_definitions(runtime_test_programs PRIVATE ARGAND_TEST_KERNELS="${kernels}")
add_dependencies(runtime_test_programs runtime_test_kernels)

argand_test(runtime_test STAND_IN
  SOURCES argand_run_test.cc control_flow_test.cc cpu_test.cc data_test.cc step_test.cc
  LIBRARIES runtime_test_programs gpusim_probe)
add_dependencies(runtime_test argand-run)
target_sources(runtime_test PRIVATE
  control_groups_test.cc external_test.cc openblas_test.cc patience_test.cc routine_test.cc
  solver_test.cc)
set_property(SOURCE argand_run_test.cc APPEND
  PROPERTY COMPILE_DEFINITIONS ARGAND_RUN="$<TARGET_FILE:argand-run>")

if(ARGAND_HAS_CUDA)
  add_custom_command(OUTPUT ${kernels}.ptx
    COMMAND ${NVCC} -ptx -arch=sm_80 ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${kernels}.ptx
    DEPENDS kernels.cu)
  target_sources(runtime_test PRIVATE blas_test.cc cuda_test.cc ${kernels}.ptx)
  set_property(SOURCE argand_run_test.cc control_flow_test.cc external_test.cc routine_test.cc
    solver_test.cc step_test.cc APPEND PROPERTY COMPILE_DEFINITIONS ARGAND_HAS_CUDA)
  if(CUSOLVER_INCLUDE_DIR)
    target_sources(runtime_test PRIVATE graph_split_test.cc)
    set_property(SOURCE solver_test.cc APPEND PROPERTY COMPILE_DEFINITIONS ARGAND_HAS_CUSOLVER)
  endif()
  if(NCCL_INCLUDE_DIR)
    target_sources(runtime_test PRIVATE nccl_test.cc)
    set_property(SOURCE graph_split_test.cc APPEND PROPERTY COMPILE_DEFINITIONS ARGAND_HAS_NCCL)
  endif()
endif()
