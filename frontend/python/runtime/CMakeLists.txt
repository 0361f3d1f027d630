argand_python_module(_runtime
  SOURCES call.cc dlpack.cc errors.cc guards.cc module.cc
  LIBRARIES argand_runtime)
