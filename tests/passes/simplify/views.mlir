// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @reshapes(
// CHECK-NEXT: return %arg0
func.func @reshapes(%x: tensor<6xf32>) -> tensor<6xf32> {
  %a = argand.reshape %x : (tensor<6xf32>) -> tensor<2x3xf32>
  %b = argand.reshape %a : (tensor<2x3xf32>) -> tensor<6xf32>
  return %b : tensor<6xf32>
}

// CHECK-LABEL: @transposes(
// CHECK-NEXT: argand.transpose %arg0 [1, 2, 0]
// CHECK-NEXT: return
func.func @transposes(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %a = argand.transpose %x [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %b = argand.transpose %a [0, 2, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %b : tensor<3x4x2xf32>
}

// CHECK-LABEL: @transpose_of_unit_axes(
// CHECK-NEXT: argand.reshape %arg0
// CHECK-NEXT: argand.transpose %arg0
func.func @transpose_of_unit_axes(%x: tensor<2x1x4xf32>) -> (tensor<1x2x4xf32>, tensor<4x1x2xf32>) {
  %a = argand.transpose %x [1, 0, 2] : (tensor<2x1x4xf32>) -> tensor<1x2x4xf32>
  %b = argand.transpose %x [2, 1, 0] : (tensor<2x1x4xf32>) -> tensor<4x1x2xf32>
  return %a, %b : tensor<1x2x4xf32>, tensor<4x1x2xf32>
}

// CHECK-LABEL: @slices(
// CHECK-NEXT: argand.slice %arg0 from [17] by [-6]
// CHECK-NEXT: return
func.func @slices(%x: tensor<20xf32>) -> tensor<3xf32> {
  %a = argand.slice %x from [1] by [2] : (tensor<20xf32>) -> tensor<9xf32>
  %b = argand.slice %a from [8] by [-3] : (tensor<9xf32>) -> tensor<3xf32>
  return %b : tensor<3xf32>
}

// CHECK-LABEL: @only_a_double_reversal_vanishes(
// CHECK-NEXT: %[[A:.*]] = argand.slice
// CHECK-NEXT: return %[[A]], %arg0
func.func @only_a_double_reversal_vanishes(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = argand.slice %x from [3] by [-1] : tensor<4xf32>
  %b = argand.slice %a from [3] by [-1] : tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}
