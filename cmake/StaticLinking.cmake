# Links the binaries that are shipped so that they need only the C library and libgcc_s.

# Lists in `result` the targets and libraries that `ARGN` link, themselves included. It does not look
# inside other projects' targets.
function(argand_link_closure result)
  set(found)
  while(ARGN)
    list(POP_FRONT ARGN item)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item ${item})
    # CMake brackets with "::@" what another directory has added.
    if(item IN_LIST found OR item MATCHES "^::@")
      continue()
    endif()
    list(APPEND found ${item})
    if(item MATCHES "^argand" AND TARGET ${item})
      get_property(links TARGET ${item} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND ARGN ${links})
    endif()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

get_target_property(abseil_folder absl::status LOCATION)
cmake_path(GET abseil_folder PARENT_PATH abseil_folder)
find_library(STATIC_ZLIB libz.a)
set(required_archives ${abseil_folder}/libabsl_status.a ${STATIC_ZLIB})
if(ARGAND_BUILD_COMPILER)
  find_library(STATIC_ZSTD libzstd.a)
  list(APPEND required_archives ${STATIC_ZSTD}
       ${LLVM_LIBRARY_DIR}/libLLVMSupport.a ${LLVM_LIBRARY_DIR}/libMLIRIR.a)
endif()
set(missing_archives)
foreach(archive IN LISTS required_archives)
  if(NOT EXISTS ${archive})
    list(APPEND missing_archives ${archive})
  endif()
endforeach()

# Sanitizers intercept calls into the shared C++ library.
get_directory_property(global_options COMPILE_OPTIONS)
if(missing_archives OR "${CMAKE_CXX_FLAGS} ${global_options}" MATCHES "-fsanitize")
  set(can_link_statically OFF)
else()
  set(can_link_statically ON)
endif()
option(ARGAND_LINK_STATICALLY
  "Link abseil, zlib, libstdc++ and LLVM into the Python modules, the C library and argand-run"
  ${can_link_statically})
message(STATUS "Argand: self-contained binaries: ${ARGAND_LINK_STATICALLY}")

if(ARGAND_LINK_STATICALLY)
  if(missing_archives)
    message(FATAL_ERROR "ARGAND_LINK_STATICALLY needs ${missing_archives}")
  endif()

  # Debian compiles abseil for executables, and two things in it cannot go into a shared object.
  # One is the way it addresses stderr. The other is the thread-locals that Cord brings in. Status
  # calls Cord only for payloads, which Argand never sets, so those calls are made weak and Cord is
  # left out: any other use of it then fails to link.
  file(GLOB ARGAND_STATIC_ABSEIL ${abseil_folder}/libabsl_*.a)
  list(FILTER ARGAND_STATIC_ABSEIL EXCLUDE REGEX "/libabsl_cord[^/]*$")
  add_library(argand_static_glue STATIC ${CMAKE_CURRENT_LIST_DIR}/static_glue.cc)
  foreach(name IN ITEMS status str_format_internal)
    set(original ${abseil_folder}/libabsl_${name}.a)
    set(adapted ${PROJECT_BINARY_DIR}/generated/libabsl_${name}.a)
    add_custom_command(OUTPUT ${adapted} DEPENDS ${original} VERBATIM
      COMMAND ${CMAKE_OBJCOPY} --redefine-sym=stderr=abseil_stderr --wildcard
              --weaken-symbol=*Cord* ${original} ${adapted})
    target_sources(argand_static_glue PRIVATE ${adapted})
    list(REMOVE_ITEM ARGAND_STATIC_ABSEIL ${original})
    list(APPEND ARGAND_STATIC_ABSEIL ${adapted})
  endforeach()

  if(ARGAND_BUILD_COMPILER)
    # These are named as files, because their targets would bring the shared LLVM along.
    file(GLOB ARGAND_STATIC_LLVM ${LLVM_LIBRARY_DIR}/liblld*.a ${LLVM_LIBRARY_DIR}/libMLIR*.a
         ${LLVM_LIBRARY_DIR}/libLLVM*.a)
    # lld sets up every one of LLVM's targets. Those that Argand has no use for get a function that
    # does nothing, which spares the wheel a third of its size.
    set(unused_targets ${LLVM_TARGETS_TO_BUILD})
    list(REMOVE_ITEM unused_targets AArch64 NVPTX X86)
    foreach(name IN LISTS unused_targets)
      list(FILTER ARGAND_STATIC_LLVM EXCLUDE REGEX "/libLLVM${name}(CodeGen|AsmParser|Desc|Info)\\.a$")
      foreach(part IN ITEMS TargetInfo Target TargetMC AsmPrinter AsmParser)
        list(APPEND ARGAND_UNUSED_TARGETS LINKER:--defsym=LLVMInitialize${name}${part}=InitializeNoTarget)
      endforeach()
    endforeach()
    list(APPEND ARGAND_STATIC_LLVM ${STATIC_ZSTD})
  endif()
endif()

# argand_self_contained(TARGET [EXPORTS PATTERN...])
# Replaces Argand's libraries among those that TARGET links by their archives, and the archives of
# what they need. Symbols that match no pattern are hidden, so that a process may hold another LLVM
# or abseil. All of those libraries must have been declared by now.
function(argand_self_contained target)
  cmake_parse_arguments(ARG "" "" "EXPORTS" ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--gc-sections)
  if(ARG_EXPORTS)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
    file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${ARG_EXPORTS}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  endif()
  if(NOT ARGAND_LINK_STATICALLY)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    return()
  endif()

  get_property(links TARGET ${target} PROPERTY LINK_LIBRARIES)
  argand_link_closure(links ${links} argand_static_glue)
  set(archives ${ARGAND_STATIC_ABSEIL} ${STATIC_ZLIB})
  if(argand_mlir IN_LIST links)
    list(APPEND archives ${ARGAND_STATIC_LLVM})
    target_link_options(${target} PRIVATE LINKER:-u,InitializeNoTarget ${ARGAND_UNUSED_TARGETS})
    # GNU ld would go round these hundreds of archives many times.
    if(EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
      target_link_options(${target} PRIVATE -fuse-ld=lld -B${LLVM_TOOLS_BINARY_DIR})
    endif()
  endif()
  list(FILTER links EXCLUDE REGEX "^(absl::.*|ZLIB::ZLIB|argand_mlir|MLIR|LLVM|lld.*)$")
  set(ours ${links})
  list(FILTER ours INCLUDE REGEX "^argand")
  list(FILTER links EXCLUDE REGEX "^argand")
  add_dependencies(${target} ${ours})
  list(TRANSFORM ours REPLACE "^.+$" "$<TARGET_FILE:\\0>")
  set_property(TARGET ${target} PROPERTY LINK_LIBRARIES
               -Wl,--start-group ${ours} ${archives} -Wl,--end-group ${links})
  target_link_options(${target} PRIVATE -static-libstdc++)
endfunction()
