find_package(benchmark CONFIG REQUIRED)

add_executable(argand-benchmarks mlp_step.cc replay_memory.cc)
target_link_libraries(argand-benchmarks PRIVATE argand argand_models benchmark::benchmark_main)
