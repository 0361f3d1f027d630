// RUN: argand-opt --simplify --simplify %s | FileCheck %s

// CHECK-LABEL: @ties_an_unused_check_to_the_smallest_result(
// CHECK-SAME: %[[I:[^:]*]]: tensor<4xi64>, %[[X:[^:]*]]: tensor<9xf32>, %[[LOSS:[^:]*]]: tensor<f32>
// CHECK: %[[CHECKED:.*]] = argand.check_index "required" %[[I]]
// CHECK-NOT: argand.check_index
// CHECK: argand.reduce {{.*}}%[[CHECKED]]
// CHECK: %[[TIED:.*]] = argand.select %{{.*}}, %[[LOSS]],
// CHECK-NEXT: return %[[TIED]], %[[X]]
func.func @ties_an_unused_check_to_the_smallest_result(
    %i: tensor<4xi64>, %x: tensor<9xf32>, %loss: tensor<f32>) -> (tensor<f32>, tensor<9xf32>) {
  %kept = argand.check_index "required" %i below 3 {argand.required} : tensor<4xi64>
  %dropped = argand.check_index "optional" %i below 3 : tensor<4xi64>
  return %loss, %x : tensor<f32>, tensor<9xf32>
}

// CHECK-LABEL: @adds_nothing_for_a_used_check(
// CHECK-NEXT: %[[CHECKED:.*]] = argand.check_index
// CHECK-NEXT: return %[[CHECKED]]
func.func @adds_nothing_for_a_used_check(%i: tensor<4xi64>) -> tensor<4xi64> {
  %checked = argand.check_index "required" %i below 3 {argand.required} : tensor<4xi64>
  return %checked : tensor<4xi64>
}

// CHECK-LABEL: @drops_a_check_that_passes(
// CHECK-NEXT: return %arg0
func.func @drops_a_check_that_passes(%loss: tensor<f32>) -> tensor<f32> {
  %i = argand.constant dense<2> : tensor<4xi64>
  %checked = argand.check_index "required" %i below 3 {argand.required} : tensor<4xi64>
  return %loss : tensor<f32>
}
