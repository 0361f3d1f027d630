argand_python_module(_runtime
  SOURCES call.cc device.cc dlpack.cc errors.cc extents.cc external.cc group.cc guards.cc
    host_state.cc module.cc tape.cc
  LIBRARIES argand_runtime)
argand_self_contained(_runtime EXPORTS PyInit_*)
