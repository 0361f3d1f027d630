find_package(benchmark CONFIG REQUIRED)

add_executable(argand-benchmarks mlp_step.cc)
target_link_libraries(argand-benchmarks PRIVATE argand argand_models benchmark::benchmark_main)
