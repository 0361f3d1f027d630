find_library(MLIR_EXECUTION_ENGINE MLIRExecutionEngineShared HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
argand_test(math_test MLIR SOURCES accuracy_test.cc expand_math_test.cc math_module.cc
            LIBRARIES argand_math ${MLIR_EXECUTION_ENGINE})
