argand_test(frontend_test
  SOURCES errors_test.cc functions_test.cc program_test.cc training_test.cc
  LIBRARIES argand_frontend argand_test_module)
