add_subdirectory(support)
add_subdirectory(gpusim)
add_subdirectory(runtime)
if(ARGAND_BUILD_COMPILER)
  add_subdirectory(ir)
  add_subdirectory(frontend)
  add_subdirectory(examples)
  add_subdirectory(gradcheck)
  add_subdirectory(passes)
  add_subdirectory(codegen/math)
  add_subdirectory(conformance)
  add_subdirectory(trainer)
endif()

if(ARGAND_BUILD_COMPILER)
  find_program(LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/argand-lit
       CONTENT "#!/bin/sh\nexec '${LIT}' -sv '-Dbuild=${PROJECT_BINARY_DIR}' \
'-Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}' -Dcuda=${ARGAND_HAS_CUDA} \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE WORLD_READ WORLD_EXECUTE)
  add_test(NAME lit COMMAND ${PROJECT_BINARY_DIR}/bin/argand-lit ${CMAKE_CURRENT_SOURCE_DIR})
endif()
