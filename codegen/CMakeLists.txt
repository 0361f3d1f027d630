argand_library(argand_math MLIR
  SOURCES val.cc math/algebraic.cc math/expand_math.cc math/exponential.cc math/logarithm.cc
          math/quadrant.cc math/trigonometric.cc)

argand_library(argand_codegen MLIR
  SOURCES body.cc collective_calls.cc control_flow.cc dependencies.cc dispatch.cc emit.cc kernel_module.cc lanes.cc machine_code.cc
          memory.cc phases.cc pipeline.cc placement.cc scalarize.cc scalars.cc scope.cc
          dumps.cc formulas.cc job.cc progress.cc reproducer.cc scope_access.cc serial.cc strided_memory.cc
          cpu/loops.cc cpu/matmul.cc cpu/matmul_tiling.cc cpu/scatter.cc cpu/vectorization.cc
          cuda/convolution_call.cc cuda/cubins.cc cuda/epilogue_call.cc cuda/product_call.cc
          cuda/library_calls.cc cuda/scatter.cc cuda/team.cc cuda/threads.cc
          cuda/accesses.cc cuda/arrangement.cc cuda/matmul.cc cuda/scan.cc cuda/tile.cc
          cuda/sorted_lines.cc cuda/merge.cc cuda/transpose.cc cuda/direct_convolution.cc
          cpu/dot_products.cc cpu/fft.cc cpu/fft_routines.cc cpu/kept_values.cc
          cpu/bands.cc cpu/chain_entry.cc cpu/chain_kernels.cc cuda/fft_call.cc
          cuda/attention/kernels.cc cuda/attention/tile.cc cuda/attention/tiling.cc
  PUBLIC argand_artifact
  PRIVATE absl::cleanup argand_math argand_passes lldCommon lldELF)
