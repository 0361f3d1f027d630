# argand-run with abseil and libstdc++ linked in, so that another machine needs only glibc. The
# libraries are named as files, because their targets would bring the shared abseil along.
get_target_property(shared_abseil absl::status LOCATION)
cmake_path(GET shared_abseil PARENT_PATH abseil_folder)
file(GLOB static_abseil ${abseil_folder}/libabsl_*.a)

add_executable(argand-run-portable $<TARGET_OBJECTS:argand-run>)
add_dependencies(argand-run-portable argand-run)
set_target_properties(argand-run-portable PROPERTIES
  OUTPUT_NAME argand-run RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bundle LINKER_LANGUAGE CXX)
target_link_options(argand-run-portable PRIVATE -static-libstdc++ LINKER:--gc-sections)
list(JOIN static_abseil , static_abseil)
target_link_libraries(argand-run-portable PRIVATE
  $<TARGET_FILE:argand_flags> $<TARGET_FILE:argand_runtime> $<TARGET_FILE:argand_artifact>
  $<TARGET_FILE:argand_support> $<LINK_GROUP:RESCAN,${static_abseil}> Threads::Threads
  ${CMAKE_DL_LIBS})
