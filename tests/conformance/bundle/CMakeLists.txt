set(bundle_folder ${PROJECT_BINARY_DIR}/bundle)

add_executable(run-cases run_cases.cc)
set_target_properties(run-cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bundle_folder})
target_link_libraries(run-cases PRIVATE argand_run)
argand_self_contained(run-cases)

# argand._runtime for Python's stable ABI; what depends on the version is in nanobind-backend.
if(ARGAND_BUILD_PYTHON)
  include(${PROJECT_SOURCE_DIR}/frontend/python/Nanobind.cmake)
  get_target_property(runtime_sources _runtime SOURCES)
  list(TRANSFORM runtime_sources PREPEND ${PROJECT_SOURCE_DIR}/frontend/python/runtime/)
  nanobind_add_module(_runtime_portable NOMINSIZE NB_SUPPRESS_WARNINGS
                      BACKEND_MODULE nanobind_backend ${runtime_sources})
  set_target_properties(_runtime_portable PROPERTIES
    OUTPUT_NAME _runtime LIBRARY_OUTPUT_DIRECTORY ${bundle_folder}/python/argand
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(_runtime_portable PRIVATE argand_runtime)
  argand_self_contained(_runtime_portable EXPORTS PyInit_*)
endif()
