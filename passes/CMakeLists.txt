argand_tablegen(argand_passes_generated passes.td passes.h.inc -gen-pass-decls)

argand_library(argand_passes MLIR
  SOURCES
  PUBLIC argand_ir)
add_dependencies(argand_passes argand_passes_generated)
