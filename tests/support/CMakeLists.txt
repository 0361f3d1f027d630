argand_test(support_test SOURCES array_test.cc file_test.cc LIBRARIES argand_support)
