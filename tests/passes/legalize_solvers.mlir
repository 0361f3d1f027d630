// RUN: argand-opt --legalize-solvers=arch=x86-64-v3 %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: argand-opt --legalize-solvers=arch=sm_90 %s > %t && FileCheck %s --check-prefixes=CHECK,GPU < %t
// A dump compiles again, so a second run must find nothing to do.
// RUN: argand-opt --legalize-solvers=arch=sm_90 %t | diff - %t

// CHECK-LABEL: @small(
// CHECK-NEXT: argand.lu %arg0 {by_columns = false}
// CHECK-NEXT: return
func.func @small(%x: tensor<64x8x8xf32>) -> tensor<64x8x8xf32> {
  %lu:3 = argand.lu %x {by_columns = false} : (tensor<64x8x8xf32>) -> (tensor<64x8x8xf32>, tensor<64x8xi32>, tensor<64xi32>)
  return %lu#0 : tensor<64x8x8xf32>
}

// CHECK-LABEL: @for_a_library(
// CHECK: argand.lu {{.*}} {by_columns = true} : (tensor<100x200xf32>)
func.func @for_a_library(%x: tensor<200x100xf32>) -> tensor<200x100xf32> {
  %lu:3 = argand.lu %x {by_columns = false} : (tensor<200x100xf32>) -> (tensor<200x100xf32>, tensor<100xi32>, tensor<i32>)
  return %lu#0 : tensor<200x100xf32>
}

// CHECK-LABEL: @many_columns(
// CHECK: argand.triangular_solve {{.*}} (tensor<10x4x4xf32>, tensor<10x4x48xf32>)
func.func @many_columns(%a: tensor<4x4xf32>, %b: tensor<4x480xf32>) -> tensor<4x480xf32> {
  %x = argand.triangular_solve %a, %b {adjoint = false, unit = false, upper = false} : (tensor<4x4xf32>, tensor<4x480xf32>) -> tensor<4x480xf32>
  return %x : tensor<4x480xf32>
}

// CHECK-LABEL: @by_halves(
// CPU: argand.cholesky {{.*}} (tensor<192x192xf64>)
// CPU: argand.triangular_solve
// CPU: argand.matmul
// CPU: argand.cholesky {{.*}} (tensor<208x208xf64>)
// GPU-NEXT: argand.cholesky %arg0 {may_miss_nan}
func.func @by_halves(%x: tensor<400x400xf64>) -> tensor<400x400xf64> {
  %l:2 = argand.cholesky %x : (tensor<400x400xf64>) -> (tensor<400x400xf64>, tensor<i32>)
  return %l#0 : tensor<400x400xf64>
}

// CHECK-LABEL: @large_exponential(
// CHECK-NOT: argand.matrix_exp
// CHECK: argand.while_loop
func.func @large_exponential(%x: tensor<100x100xf32>) -> tensor<100x100xf32> {
  %y = argand.matrix_exp %x : (tensor<100x100xf32>) -> tensor<100x100xf32>
  return %y : tensor<100x100xf32>
}
