argand_library(argand_math MLIR
  SOURCES algebraic.cc expand_math.cc exponential.cc logarithm.cc quadrant.cc trigonometric.cc
          val.cc)
