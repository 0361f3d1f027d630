// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @weight_gradient(
// CHECK-DAG: %[[G:.*]] = argand.transpose %arg1
// CHECK-DAG: %[[X:.*]] = argand.conj %arg0
// CHECK-NEXT: %[[W:.*]] = argand.matmul %[[G]], %[[X]]
// CHECK-NEXT: return %[[W]]
func.func @weight_gradient(%x: tensor<8x3xcomplex<f32>>, %g: tensor<8x5xcomplex<f32>>)
    -> tensor<5x3xcomplex<f32>> {
  %conj = argand.conj %x : tensor<8x3xcomplex<f32>>
  %adjoint = argand.transpose %conj [1, 0] : (tensor<8x3xcomplex<f32>>) -> tensor<3x8xcomplex<f32>>
  %a = argand.matmul %adjoint, %g : (tensor<3x8xcomplex<f32>>, tensor<8x5xcomplex<f32>>) -> tensor<3x5xcomplex<f32>>
  %b = argand.transpose %a [1, 0] : (tensor<3x5xcomplex<f32>>) -> tensor<5x3xcomplex<f32>>
  return %b : tensor<5x3xcomplex<f32>>
}

// CHECK-LABEL: @conjugate_meets_the_transpose(
// CHECK-NEXT: argand.reshape %arg0
// CHECK-NEXT: argand.transpose
// CHECK-NEXT: argand.conj
// CHECK-NEXT: argand.matmul
func.func @conjugate_meets_the_transpose(%x: tensor<6xcomplex<f32>>, %y: tensor<2x5xcomplex<f32>>)
    -> tensor<3x5xcomplex<f32>> {
  %a = argand.conj %x : tensor<6xcomplex<f32>>
  %b = argand.reshape %a : (tensor<6xcomplex<f32>>) -> tensor<2x3xcomplex<f32>>
  %c = argand.transpose %b [1, 0] : (tensor<2x3xcomplex<f32>>) -> tensor<3x2xcomplex<f32>>
  %d = argand.matmul %c, %y : (tensor<3x2xcomplex<f32>>, tensor<2x5xcomplex<f32>>) -> tensor<3x5xcomplex<f32>>
  return %d : tensor<3x5xcomplex<f32>>
}

// CHECK-LABEL: @keeps_a_shared_product(
// CHECK-NEXT: argand.matmul
// CHECK-NEXT: argand.transpose
// CHECK-NEXT: return
func.func @keeps_a_shared_product(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %a = argand.matmul %x, %x : tensor<2x2xf32>
  %b = argand.transpose %a [1, 0] : tensor<2x2xf32>
  return %a, %b : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @keeps_a_transpose_of_the_batch(
// CHECK-NEXT: argand.matmul
// CHECK-NEXT: argand.transpose
// CHECK-NEXT: return
func.func @keeps_a_transpose_of_the_batch(%x: tensor<2x2x2xf32>) -> tensor<2x2x2xf32> {
  %a = argand.matmul %x, %x : tensor<2x2x2xf32>
  %b = argand.transpose %a [2, 1, 0] : tensor<2x2x2xf32>
  return %b : tensor<2x2x2xf32>
}
