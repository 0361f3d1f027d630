set(schema_header ${PROJECT_BINARY_DIR}/generated/runtime/artifact/schema_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api --reflect-types
          -o ${PROJECT_BINARY_DIR}/generated/runtime/artifact
          ${CMAKE_CURRENT_SOURCE_DIR}/artifact/schema.fbs
  DEPENDS artifact/schema.fbs)
add_custom_target(argand_schema DEPENDS ${schema_header})

argand_library(argand_artifact
  SOURCES artifact/artifact.cc artifact/verify.cc ${schema_header}
          artifact/dependencies.cc artifact/expand.cc artifact/layout.cc artifact/routines.cc
          artifact/scaling.cc artifact/solvers.cc artifact/stages.cc artifact/verify_formulas.cc
  PUBLIC argand_support)
add_dependencies(argand_artifact argand_schema)

argand_library(argand_runtime
  SOURCES buffer.cc checkpoint.cc conversion.cc device.cc external.cc extra_tensors.cc fault_log.cc
          fork_safe_mutex.cc library.cc memory_needs.cc patience.cc ranks.cc shared_arena.cc state.cc
          step.cc stop_signals.cc
          cpu/backend.cc cpu/control_groups.cc cpu/host.cc cpu/openblas.cc cpu/schedule.cc
          cpu/sequence.cc cpu/shared_object.cc cpu/signal.cc cpu/thread_pool.cc
          data/npy.cc data/npz.cc data/safetensors.cc data/stored_array.cc data/tensor_file.cc
          mpi/api.cc mpi/join.cc mpi/launcher.cc mpi/mpi_group.cc
  PUBLIC argand_artifact
  PRIVATE absl::cleanup absl::function_ref $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})

# Compiles each TARGET/routines/NAME.cc, and merges their NAME::Routines() into one table. Files
# cannot register themselves, because a static library drops the objects that nothing refers to.
function(argand_routines target)
  file(GLOB sources CONFIGURE_DEPENDS ${target}/routines/*.cc)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    string(APPEND declarations "namespace ${name} { RoutineTable Routines(); }\n")
    string(APPEND merges "  all.merge(${name}::Routines());\n")
  endforeach()
  set(table ${PROJECT_BINARY_DIR}/generated/runtime/${target}/all_routines.cc)
  file(CONFIGURE OUTPUT ${table} CONTENT [[
#include "runtime/${target}/routine.h"
namespace argand::${target} {
${declarations}RoutineTable AllRoutines() {
  RoutineTable all;
${merges}  return all;
}
}
]])
  target_sources(argand_runtime PRIVATE ${sources} ${table})
endfunction()

# If a library's header is not found, the source `substitute` is compiled in place of `source`.
function(argand_optional_library source substitute folder header)
  find_path(${folder} ${header} HINTS ${CUDA_INCLUDE_DIR})
  if(${folder})
    target_include_directories(argand_runtime SYSTEM PRIVATE ${${folder}})
  else()
    set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
    target_sources(argand_runtime PRIVATE ${substitute})
  endif()
endfunction()

argand_routines(cpu)
if(ARGAND_HAS_CUDA)
  target_sources(argand_runtime PRIVATE
    cuda/backend.cc cuda/ballot.cc cuda/branches.cc cuda/communicator.cc cuda/conditional.cc
    cuda/context.cc cuda/driver.cc cuda/executable.cc cuda/module.cc cuda/nccl.cc cuda/routine.cc
    cuda/transfers.cc)
  argand_routines(cuda)
  target_include_directories(argand_runtime SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  argand_optional_library(cuda/routines/cudnn.cc cuda/no_cudnn.cc CUDNN_INCLUDE_DIR cudnn_graph.h)
  argand_optional_library(cuda/routines/cusolver.cc cuda/no_cusolver.cc CUSOLVER_INCLUDE_DIR
                          cusolverDn.h)
  argand_optional_library(cuda/nccl.cc cuda/no_nccl.cc NCCL_INCLUDE_DIR nccl.h)
else()
  target_sources(argand_runtime PRIVATE cuda/no_backend.cc)
endif()
