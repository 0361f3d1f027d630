cmake_minimum_required(VERSION 3.25)
project(TrainFromC LANGUAGES C)

find_package(Argand REQUIRED COMPONENTS c)
add_executable(train train.c)
target_link_libraries(train PRIVATE Argand::c)
