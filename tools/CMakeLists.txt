if(ARGAND_BUILD_COMPILER)
  add_executable(argand-opt argand_opt.cc)
  target_link_libraries(argand-opt PRIVATE argand_codegen argand_flags argand_passes)
  argand_uses_mlir(argand-opt)

  add_executable(argand-compile argand_compile.cc)
  target_link_libraries(argand-compile PRIVATE argand_codegen argand_flags argand_ir argand_report)
  argand_uses_mlir(argand-compile)

  add_executable(argand-gradcheck argand_gradcheck.cc)
  target_link_libraries(argand-gradcheck PRIVATE argand_flags argand_gradcheck argand_ir argand_runtime)
  argand_uses_mlir(argand-gradcheck)
endif()

argand_library(argand_flags SOURCES flags.cc ir_text.cc PUBLIC argand_support)

argand_library(argand_run
  SOURCES argand_run.cc argand_run_data.cc argand_run_report.cc argand_run_results.cc
          argand_run_scaling.cc
          finite/check.cc finite/element.cc finite/evaluator.cc finite/search.cc
  PRIVATE argand_flags argand_runtime nlohmann_json::nlohmann_json)
add_executable(argand-run argand_run_main.cc)
target_link_libraries(argand-run PRIVATE argand_run)
argand_self_contained(argand-run)
