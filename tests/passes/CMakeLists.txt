argand_test(complex_math_test SOURCES complex_math_test.cc LIBRARIES argand_test_module)
argand_test(random_graph_test MLIR SOURCES random_graph_test.cc
            LIBRARIES argand_interpreter argand_passes)
