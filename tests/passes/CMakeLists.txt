argand_test(complex_math_test SOURCES complex_math_test.cc LIBRARIES argand_test_module)
argand_test(graph_passes_test MLIR SOURCES gradient_rules_test.cc random_graph_test.cc
            LIBRARIES argand_interpreter argand_passes)
