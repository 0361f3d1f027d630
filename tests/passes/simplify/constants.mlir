// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @folds_scalars(
// CHECK-NEXT: %[[C:.*]] = argand.constant dense<3.000000e+00> : tensor<f32>
// CHECK-NEXT: %[[B:.*]] = argand.broadcast %[[C]]
// CHECK-NEXT: return %[[B]]
func.func @folds_scalars() -> tensor<3xf32> {
  %a = argand.constant dense<2.0> : tensor<3xf32>
  %b = argand.constant dense<7.0> : tensor<f32>
  %c = argand.add %a, %b : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %d = argand.sqrt %c : tensor<3xf32>
  return %d : tensor<3xf32>
}

// CHECK-LABEL: @keeps_a_failing_check(
// CHECK-NEXT: %[[I:.*]] = argand.constant dense<4>
// CHECK-NEXT: %[[FAILS:.*]] = argand.check_index "label" %[[I]] below 4
// CHECK-NEXT: return %[[I]], %[[FAILS]]
func.func @keeps_a_failing_check() -> (tensor<i64>, tensor<i64>) {
  %i = argand.constant dense<4> : tensor<i64>
  %passes = argand.check_index "label" %i below 5 : tensor<i64>
  %fails = argand.check_index "label" %i below 4 : tensor<i64>
  return %passes, %fails : tensor<i64>, tensor<i64>
}

// CHECK-LABEL: @keeps_other_constants(
// CHECK-NEXT: argand.constant
// CHECK-NEXT: argand.exp
func.func @keeps_other_constants() -> tensor<2xf32> {
  %a = argand.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %b = argand.exp %a : tensor<2xf32>
  return %b : tensor<2xf32>
}

// CHECK-LABEL: @empty_result(
// CHECK-NEXT: argand.constant
// CHECK-NEXT: argand.broadcast {{.*}} -> tensor<3x0xf32>
// CHECK-NEXT: return
func.func @empty_result(%x: tensor<0x3xf32>) -> tensor<3x0xf32> {
  %a = argand.exp %x : tensor<0x3xf32>
  %b = argand.transpose %a [1, 0] : (tensor<0x3xf32>) -> tensor<3x0xf32>
  return %b : tensor<3x0xf32>
}

// CHECK-LABEL: @empty_sum_and_product(
// CHECK-DAG: %[[ZERO:.*]] = argand.constant dense<0.0
// CHECK-DAG: %[[ONE:.*]] = argand.constant dense<1.0
// CHECK-DAG: %[[SUM:.*]] = argand.broadcast %[[ZERO]]
// CHECK-DAG: %[[PROD:.*]] = argand.broadcast %[[ONE]]
// CHECK-NEXT: return %[[SUM]], %[[PROD]]
func.func @empty_sum_and_product(%x: tensor<0xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %sum = argand.reduce sum %x over [0] : (tensor<0xf32>) -> tensor<1xf32>
  %prod = argand.reduce prod %x over [0] : (tensor<0xf32>) -> tensor<1xf32>
  return %sum, %prod : tensor<1xf32>, tensor<1xf32>
}

// CHECK-LABEL: @empty_contraction(
// CHECK-NEXT: argand.constant dense<0.0
// CHECK-NEXT: argand.broadcast
// CHECK-NEXT: return
func.func @empty_contraction(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %c = argand.matmul %a, %b : (tensor<2x0xf32>, tensor<0x3xf32>) -> tensor<2x3xf32>
  return %c : tensor<2x3xf32>
}

// CHECK-LABEL: @empty_part_and_unit_reduction(
// CHECK-NEXT: return %arg1
func.func @empty_part_and_unit_reduction(%a: tensor<0x3xf32>, %b: tensor<1x3xf32>)
    -> tensor<1x3xf32> {
  %c = argand.concat %a, %b along 0 : (tensor<0x3xf32>, tensor<1x3xf32>) -> tensor<1x3xf32>
  %d = argand.reduce max %c over [0] : tensor<1x3xf32>
  return %d : tensor<1x3xf32>
}

// Constants stay inside the body, and a `complex` stays next to the `yield`.
// CHECK-LABEL: @inside_a_fusion(
// CHECK: ^bb0(%[[A:.*]]: tensor<4xf32>):
// CHECK-NEXT: %[[ONE:.*]] = argand.constant dense<1.0
// CHECK-NEXT: argand.broadcast %[[ONE]]
// CHECK-NEXT: %[[SHIFTED:.*]] = argand.add %[[A]], %[[ONE]]
// CHECK-NEXT: %[[Z:.*]] = argand.complex
// CHECK-NEXT: argand.yield %[[SHIFTED]], %[[Z]]
func.func @inside_a_fusion(%x: tensor<4xf32>)
    -> (tensor<f32>, tensor<4xf32>, tensor<4xcomplex<f32>>) {
  %one = argand.constant dense<1.0> : tensor<f32>
  %y:2 = argand.fusion "k" loop over [4] reducing [] (%x) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xcomplex<f32>>) {
  ^bb0(%a: tensor<4xf32>):
    %ones = argand.constant dense<1.0> : tensor<4xf32>
    %same = argand.mul %a, %ones : tensor<4xf32>
    %shifted = argand.add %same, %ones : tensor<4xf32>
    %z = argand.complex %ones, %ones : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xcomplex<f32>>
    argand.yield %shifted, %z : tensor<4xf32>, tensor<4xcomplex<f32>>
  }
  return %one, %y#0, %y#1 : tensor<f32>, tensor<4xf32>, tensor<4xcomplex<f32>>
}
