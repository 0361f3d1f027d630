argand_tablegen(argand_passes_generated passes.td passes.h.inc -gen-pass-decls)

argand_library(argand_passes MLIR
  SOURCES
    autodiff.cc
    gradient_rules.cc
    infer_dtypes.cc
  PUBLIC argand_ir)
add_dependencies(argand_passes argand_passes_generated)
