# Keeps the checkout's path out of the programs' source locations.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

argand_library(argand_models SOURCES models.cc PUBLIC argand_frontend)

argand_library(argand_demo_support
  SOURCES fashion_mnist.cc
  PUBLIC argand_progress_bar argand_support
  PRIVATE ZLIB::ZLIB)

if(TARGET argand)
  add_executable(argand-demo demo.cc)
  target_link_libraries(argand-demo PRIVATE argand argand_demo_support argand_models)
  add_executable(example-mlp mlp.cc)
  target_link_libraries(example-mlp PRIVATE argand argand_demo_support)
endif()
