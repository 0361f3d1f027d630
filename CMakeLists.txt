cmake_minimum_required(VERSION 3.25)
project(Argand VERSION 0.1.0 LANGUAGES C CXX)

option(ARGAND_BUILD_COMPILER "Build the compiler, which needs MLIR; off leaves the runtime" ON)
option(ARGAND_BUILD_TESTS "Build the tests and benchmarks" ON)
option(ARGAND_WITH_CUDA "Build the CUDA runtime if the CUDA toolkit's headers are found" ON)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(support)
add_subdirectory(runtime)
if(ARGAND_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
