argand_library(argand_frontend MLIR
  SOURCES call_scope.cc custom_gradient.cc entry.cc gradient_reach.cc gradients.cc graph.cc layers.cc linear_algebra.cc optimizers.cc
          pointwise.cc program.cc random.cc recompute.cc reductions.cc tensor.cc views.cc
          attention.cc convolution.cc fft.cc pooling.cc
          indexing.cc sampling.cc scans.cc
          activations.cc einsum.cc elementary.cc numerics.cc piecewise.cc rearrange.cc
          batch_norm.cc collectives.cc gates.cc requirements.cc schedules.cc updates.cc
  PUBLIC argand_support
  PRIVATE argand_ir)
