cmake_minimum_required(VERSION 3.25)
project(TrainFromCpp LANGUAGES CXX)

find_package(Argand REQUIRED COMPONENTS runtime OPTIONAL_COMPONENTS compiler)
add_executable(train train.cc)
target_link_libraries(train PRIVATE Argand::runtime)

if(TARGET Argand::compiler)
  add_executable(compile compile.cc)
  target_link_libraries(compile PRIVATE Argand::compiler)
endif()
