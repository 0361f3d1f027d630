// RUN: argand-opt --legalize=arch=x86-64-v3 --simplify --fuse=arch=x86-64-v3 %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: argand-opt --legalize=arch=sm_90 --simplify --fuse=arch=sm_90 %s | FileCheck %s --check-prefixes=CHECK,GPU

// The padded copy has 9 by 9 cells an image, and a spare channel. No matrix of patches is stored.
// CHECK-LABEL: @patches_are_views(
// CPU: argand.yield {{.*}} : tensor<810xf32>
// CPU-NOT: argand.yield
// CPU: argand.window
// CPU-NOT: argand.yield
// CPU: argand.matmul {{.*}}tensor<1x6x36xf32>, tensor<1x36x128xf32>
// GPU: argand.fusion {{.*}}library
// GPU: argand.convolution output
// GPU-NOT: argand.fusion
func.func @patches_are_views(%x: tensor<2x4x8x8xf32> {argand.input = "x"}, %w: tensor<6x4x3x3xf32> {argand.input = "w"})
    -> (tensor<2x6x8x8xf32> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (tensor<2x4x8x8xf32>, tensor<6x4x3x3xf32>) -> tensor<2x6x8x8xf32>
  return %y : tensor<2x6x8x8xf32>
}

// Vectors would straddle rows of 7, so the product also covers the margins between them.
// CHECK-LABEL: @odd_rows_have_surplus_positions(
// CPU: argand.matmul {{.*}}tensor<1x6x36xf32>, tensor<1x36x120xf32>
func.func @odd_rows_have_surplus_positions(%x: tensor<2x4x7x7xf32> {argand.input = "x"}, %w: tensor<6x4x3x3xf32> {argand.input = "w"})
    -> (tensor<2x6x7x7xf32> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (tensor<2x4x7x7xf32>, tensor<6x4x3x3xf32>) -> tensor<2x6x7x7xf32>
  return %y : tensor<2x6x7x7xf32>
}

// CHECK-LABEL: @one_tap_is_one_matmul(
// CHECK: argand.fusion
// CHECK-NOT: argand.fusion
// CHECK: argand.matmul {{.*}}tensor<2x1x6x4xf32>, tensor<2x1x4x64xf32>
// CHECK-NOT: argand.fusion
func.func @one_tap_is_one_matmul(%x: tensor<2x4x8x8xf32> {argand.input = "x"}, %w: tensor<6x4x1x1xf32> {argand.input = "w"})
    -> (tensor<2x6x8x8xf32> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1, 1] padding [0, 0] dilations [1, 1] groups 1
      : (tensor<2x4x8x8xf32>, tensor<6x4x1x1xf32>) -> tensor<2x6x8x8xf32>
  return %y : tensor<2x6x8x8xf32>
}

// CHECK-LABEL: @depthwise_multiplies_and_sums(
// CPU-NOT: argand.matmul
// CPU: argand.reduce sum
// GPU: argand.convolution output
func.func @depthwise_multiplies_and_sums(%x: tensor<2x4x32xf32> {argand.input = "x"}, %w: tensor<4x1x3xf32> {argand.input = "w"})
    -> (tensor<2x4x30xf32> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1] padding [0] dilations [1] groups 4
      : (tensor<2x4x32xf32>, tensor<4x1x3xf32>) -> tensor<2x4x30xf32>
  return %y : tensor<2x4x30xf32>
}

// The even inputs meet two taps and the odd ones one; none meets an inserted zero.
// CHECK-LABEL: @a_stride_gives_a_product_for_each_phase(
// CPU-DAG: argand.matmul {{.*}}(tensor<1x4x12xf32>,
// CPU-DAG: argand.matmul {{.*}}(tensor<1x4x6xf32>,
// GPU: argand.convolution input
func.func @a_stride_gives_a_product_for_each_phase(%w: tensor<6x4x3xf32> {argand.input = "w"}, %g: tensor<2x6x15xf32> {argand.input = "g"})
    -> (tensor<2x4x32xf32> {argand.output = "y"}) {
  %y = argand.convolution input %w, %g strides [2] padding [0] dilations [1] groups 1
      : (tensor<6x4x3xf32>, tensor<2x6x15xf32>) -> tensor<2x4x32xf32>
  return %y : tensor<2x4x32xf32>
}

// Two images of 8 bands each feed 16 threads.
// CHECK-LABEL: @a_weights_gradient_is_summed_in_pieces(
// CPU: argand.matmul {{.*}}tensor<1x2x8x1x36x512xf32>, tensor<1x2x8x1x512x6xf32>
// GPU-NOT: argand.convolution
// GPU: argand.matmul
// CHECK: argand.reduce sum
func.func @a_weights_gradient_is_summed_in_pieces(%x: tensor<2x4x64x64xf32> {argand.input = "x"}, %g: tensor<2x6x64x64xf32> {argand.input = "g"})
    -> (tensor<6x4x3x3xf32> {argand.output = "y"}) {
  %y = argand.convolution weight %x, %g strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (tensor<2x4x64x64xf32>, tensor<2x6x64x64xf32>) -> tensor<6x4x3x3xf32>
  return %y : tensor<6x4x3x3xf32>
}

// CHECK-LABEL: @a_large_weights_gradient_is_cudnns(
// GPU: argand.convolution weight
func.func @a_large_weights_gradient_is_cudnns(%x: tensor<2x32x8x8xf32> {argand.input = "x"}, %g: tensor<2x32x8x8xf32> {argand.input = "g"})
    -> (tensor<32x32x3x3xf32> {argand.output = "y"}) {
  %y = argand.convolution weight %x, %g strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (tensor<2x32x8x8xf32>, tensor<2x32x8x8xf32>) -> tensor<32x32x3x3xf32>
  return %y : tensor<32x32x3x3xf32>
}

// CHECK-LABEL: @complex_is_one_real_call(
// CPU: argand.matmul {{.*}}complex<f32>
// GPU: argand.convolution output {{.*}}(tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
// GPU-NOT: argand.convolution
func.func @complex_is_one_real_call(%x: tensor<1x2x8xcomplex<f32>> {argand.input = "x"}, %w: tensor<3x2x3xcomplex<f32>> {argand.input = "w"})
    -> (tensor<1x3x6xcomplex<f32>> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<1x2x8xcomplex<f32>>, tensor<3x2x3xcomplex<f32>>) -> tensor<1x3x6xcomplex<f32>>
  return %y : tensor<1x3x6xcomplex<f32>>
}

// CHECK-LABEL: @integers_are_generated(
// CHECK-NOT: argand.convolution
// CHECK: argand.reduce sum
func.func @integers_are_generated(%x: tensor<1x2x8xi32> {argand.input = "x"}, %w: tensor<3x2x3xi32> {argand.input = "w"})
    -> (tensor<1x3x6xi32> {argand.output = "y"}) {
  %y = argand.convolution output %x, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<1x2x8xi32>, tensor<3x2x3xi32>) -> tensor<1x3x6xi32>
  return %y : tensor<1x3x6xi32>
}
