add_test(NAME python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider)
set_tests_properties(python PROPERTIES ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;ARGAND_BUILD_DIR=${PROJECT_BINARY_DIR}")
