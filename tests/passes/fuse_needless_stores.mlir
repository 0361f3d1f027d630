// RUN: argand-opt --fuse=arch=x86-64-v3 %s | FileCheck %s

!m = tensor<64x256xf32>
!row = tensor<64x1xf32>
!column = tensor<1x256xf32>

// Two ops read y, but both lie in the second kernel, which can as well load x.
// CHECK-LABEL: @readers_in_one_kernel_compute_the_value(
// CHECK: argand.fusion "row0" {{.*}} -> tensor<64x1xf32> {
// CHECK: argand.fusion "column1"
// CHECK: argand.sub
// CHECK: argand.reduce max
// CHECK: argand.reduce min
func.func @readers_in_one_kernel_compute_the_value(%x: !m, %w: !row) -> (!column, !column) {
  %sum = argand.reduce sum %x over [1] : (!m) -> !row
  %a = argand.sub %x, %sum : (!m, !row) -> !m
  %b = argand.mul %a, %w : (!m, !row) -> !m
  %c = argand.add %b, %w : (!m, !row) -> !m
  %y = argand.mul %c, %sum : (!m, !row) -> !m
  %high = argand.reduce max %y over [0] : (!m) -> !column
  %low = argand.reduce min %y over [0] : (!m) -> !column
  return %high, %low : !column, !column
}

// CHECK-LABEL: @elementary_functions_are_stored(
// CHECK: argand.fusion "row0" {{.*}} -> tensor<64x256xf32> {
// CHECK: argand.fusion "column1"
// CHECK-NOT: argand.sub
func.func @elementary_functions_are_stored(%x: !m) -> (!column, !column) {
  %sum = argand.reduce sum %x over [1] : (!m) -> !row
  %a = argand.sub %x, %sum : (!m, !row) -> !m
  %b = argand.tanh %a : !m
  %y = argand.exp %b : !m
  %high = argand.reduce max %y over [0] : (!m) -> !column
  %low = argand.reduce min %y over [0] : (!m) -> !column
  return %high, %low : !column, !column
}

// The product would have to wait in memory in y's place.
// CHECK-LABEL: @no_source_is_kept_longer(
// CHECK: argand.fusion "row1" {{.*}} -> tensor<64x256xf32> {
// CHECK: argand.fusion "column2"
// CHECK-NOT: argand.sub
func.func @no_source_is_kept_longer(%u: !m, %v: tensor<256x256xf32>, %w: !row) -> (!column, !column) {
  %x = argand.matmul %u, %v : (!m, tensor<256x256xf32>) -> !m
  %sum = argand.reduce sum %x over [1] : (!m) -> !row
  %a = argand.sub %x, %sum : (!m, !row) -> !m
  %b = argand.mul %a, %w : (!m, !row) -> !m
  %c = argand.add %b, %w : (!m, !row) -> !m
  %y = argand.mul %c, %sum : (!m, !row) -> !m
  %high = argand.reduce max %y over [0] : (!m) -> !column
  %low = argand.reduce min %y over [0] : (!m) -> !column
  return %high, %low : !column, !column
}
