// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @sinks_below_views(
// CHECK: argand.slice {{.*}} -> tensor<1x2xf32>
// CHECK-NEXT: argand.reshape {{.*}} -> tensor<2x1xf32>
// CHECK-NEXT: argand.broadcast
// CHECK-NEXT: return
func.func @sinks_below_views(%x: tensor<4xf32>) -> tensor<2x5xf32> {
  %a = argand.broadcast %x : (tensor<4xf32>) -> tensor<2x3x4xf32>
  %b = argand.reshape %a : (tensor<2x3x4xf32>) -> tensor<6x4xf32>
  %c = argand.slice %b from [1, 1] by [1, 1] : (tensor<6x4xf32>) -> tensor<5x2xf32>
  %d = argand.transpose %c [1, 0] : (tensor<5x2xf32>) -> tensor<2x5xf32>
  return %d : tensor<2x5xf32>
}

// CHECK-LABEL: @keeps_a_reshape_that_tiles(
// CHECK-NEXT: argand.broadcast
// CHECK-NEXT: argand.reshape
func.func @keeps_a_reshape_that_tiles(%x: tensor<4xf32>) -> tensor<12xf32> {
  %a = argand.broadcast %x : (tensor<4xf32>) -> tensor<3x4xf32>
  %b = argand.reshape %a : (tensor<3x4xf32>) -> tensor<12xf32>
  return %b : tensor<12xf32>
}

// CHECK-LABEL: @sinks_below_pointwise_ops(
// CHECK-NEXT: %[[SMALL:.*]] = argand.exp %arg0 : tensor<4xf32>
// CHECK-NEXT: argand.mul %[[SMALL]], %arg1
// CHECK-NEXT: return
func.func @sinks_below_pointwise_ops(%x: tensor<4xf32>, %y: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %a = argand.broadcast %x : (tensor<4xf32>) -> tensor<3x4xf32>
  %b = argand.exp %a : tensor<3x4xf32>
  %c = argand.mul %b, %y : tensor<3x4xf32>
  return %c : tensor<3x4xf32>
}

// CHECK-LABEL: @sum_of_copies(
// CHECK-NEXT: %[[COUNT:.*]] = argand.constant dense<3.0
// CHECK-NEXT: argand.mul %arg0, %[[COUNT]]
// CHECK-NEXT: return
func.func @sum_of_copies(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {
  %a = argand.broadcast %x : (tensor<1x4xf32>) -> tensor<3x4xf32>
  %b = argand.reduce sum %a over [0] : (tensor<3x4xf32>) -> tensor<1x4xf32>
  return %b : tensor<1x4xf32>
}

// CHECK-LABEL: @maximum_but_not_product_of_copies(
// CHECK: %[[PROD:.*]] = argand.reduce prod
// CHECK-NEXT: return %arg0, %[[PROD]]
func.func @maximum_but_not_product_of_copies(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %a = argand.broadcast %x : (tensor<1xf32>) -> tensor<3xf32>
  %max = argand.reduce max %a over [0] : (tensor<3xf32>) -> tensor<1xf32>
  %prod = argand.reduce prod %a over [0] : (tensor<3xf32>) -> tensor<1xf32>
  return %max, %prod : tensor<1xf32>, tensor<1xf32>
}
