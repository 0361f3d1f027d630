argand_tablegen(argand_interfaces_generated interfaces.td
  interfaces.h.inc -gen-op-interface-decls
  interfaces.cc.inc -gen-op-interface-defs)
argand_tablegen(argand_ir_generated ops.td
  dialect.h.inc -gen-dialect-decls
  dialect.cc.inc -gen-dialect-defs
  enums.h.inc -gen-enum-decls
  enums.cc.inc -gen-enum-defs
  ops.h.inc -gen-op-decls
  ops.cc.inc -gen-op-defs)

argand_library(argand_ir MLIR
  SOURCES builder.cc diagnostics.cc fft.cc indexed_ops.cc inference.cc kernels.cc ops.cc promotion.cc
          signal_ops.cc signature.cc
          types.cc verifiers.cc indexing/index.cc indexing/matrix_view.cc indexing/position.cc
          attention.cc collectives.cc convolution.cc indexing/attention.cc
  PUBLIC argand_support)
add_dependencies(argand_mlir_pch argand_interfaces_generated argand_ir_generated)

add_subdirectory(interpreter)
