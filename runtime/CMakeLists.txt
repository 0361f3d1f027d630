set(schema_header ${PROJECT_BINARY_DIR}/generated/runtime/artifact/schema_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api --reflect-types
          -o ${PROJECT_BINARY_DIR}/generated/runtime/artifact
          ${CMAKE_CURRENT_SOURCE_DIR}/artifact/schema.fbs
  DEPENDS artifact/schema.fbs)
add_custom_target(argand_schema DEPENDS ${schema_header})

argand_library(argand_artifact
  SOURCES artifact/artifact.cc artifact/signature.cc artifact/verify.cc ${schema_header}
          artifact/layout.cc
          artifact/verify_convolution.cc artifact/verify_formulas.cc artifact/verify_products.cc
  PUBLIC argand_support)
add_dependencies(argand_artifact argand_schema)

argand_library(argand_runtime
  SOURCES buffer.cc checkpoint.cc conversion.cc device.cc extra_tensors.cc fault_log.cc
          fork_safe_mutex.cc library.cc memory_needs.cc patience.cc ranks.cc shared_arena.cc state.cc
          state_file.cc step.cc stop_signals.cc
          cpu/backend.cc cpu/collectives.cc cpu/control_groups.cc cpu/host.cc cpu/schedule.cc
          cpu/shared_object.cc cpu/signal.cc cpu/thread_pool.cc
          data/npy.cc data/npz.cc data/safetensors.cc data/stored_array.cc data/tensor_file.cc
          mpi/api.cc mpi/join.cc mpi/launcher.cc mpi/mpi_group.cc
  PUBLIC argand_artifact
  PRIVATE absl::cleanup absl::function_ref $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})

# Compiles cuda/NAME.cc if the library's header is found, and otherwise cuda/no_NAME.cc.
function(argand_optional_library name folder header)
  find_path(${folder} ${header} HINTS ${CUDA_INCLUDE_DIR})
  if(${folder})
    target_sources(argand_runtime PRIVATE cuda/${name}.cc)
    target_include_directories(argand_runtime SYSTEM PRIVATE ${${folder}})
  else()
    target_sources(argand_runtime PRIVATE cuda/no_${name}.cc)
  endif()
endfunction()

if(ARGAND_HAS_CUDA)
  target_sources(argand_runtime PRIVATE
    cuda/backend.cc cuda/blas.cc cuda/blas_lt.cc cuda/branches.cc cuda/communicator.cc
    cuda/context.cc cuda/downloader.cc cuda/driver.cc cuda/executable.cc cuda/fft.cc cuda/module.cc
    cuda/ballot.cc cuda/node.cc cuda/uploader.cc)
  target_include_directories(argand_runtime SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  argand_optional_library(dnn CUDNN_INCLUDE_DIR cudnn_graph.h)
  argand_optional_library(nccl NCCL_INCLUDE_DIR nccl.h)
else()
  target_sources(argand_runtime PRIVATE cuda/no_backend.cc)
endif()
