argand_test(examples_test
  SOURCES demo_support_test.cc models_test.cc
  LIBRARIES argand_demo_support argand_models argand_test_module)
