set(bundle_folder ${PROJECT_BINARY_DIR}/bundle)

add_executable(run-cases run_cases.cc)
set_target_properties(run-cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bundle_folder})
target_link_libraries(run-cases PRIVATE argand_run)
argand_self_contained(run-cases)
