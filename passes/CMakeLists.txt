argand_tablegen(argand_passes_generated passes.td passes.h.inc -gen-pass-decls)

argand_library(argand_passes MLIR
  SOURCES
    attention/form.cc
    attention/gradients.cc
    attention/softmax.cc
    attention/spell_out.cc
    autodiff.cc
    axis_views.cc
    checkpoints.cc
    complex_math.cc
    convolution/gradients.cc
    convolution/grid.cc
    convolution/legalize.cc
    convolution/products.cc
    fft/by_kernels.cc
    fft/by_library.cc
    fft/by_product.cc
    fft/legalize_fft.cc
    fft/regions.cc
    fft/unit_roots.cc
    fusion/attention.cc
    fusion/detours.cc
    fusion/epilogues.cc
    fusion/fuse.cc
    fusion/groups.cc
    fusion/lifetimes.cc
    fusion/needless_stores.cc
    fusion/outline.cc
    fusion/repeats.cc
    fusion/roots.cc
    fusion/rounds.cc
    fusion/summaries.cc
    fusion/transforms.cc
    gradient_rules.cc
    indexed_ops.cc
    infer_dtypes.cc
    launch_order.cc
    legalize.cc
    long_scatters.cc
    library/activations.cc
    library/batching.cc
    library/epilogue.cc
    lower_complex.cc
    machine.cc
    matmul_choice.cc
    matmul_tiling.cc
    pack_kernels.cc
    parallel/bucket_collectives.cc
    parallel/buckets.cc
    parallel/data_parallel.cc
    plan_memory.cc
    product_layouts.cc
    simplify/arithmetic.cc
    simplify/broadcasts.cc
    simplify/complex.cc
    simplify/concats.cc
    simplify/constants.cc
    simplify/matmul.cc
    simplify/required_checks.cc
    simplify/simplify.cc
    simplify/views.cc
  PUBLIC argand_ir
  PRIVATE argand_interpreter)
add_dependencies(argand_passes argand_passes_generated)
