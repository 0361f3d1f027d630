// RUN: argand-opt --legalize=arch=x86-64-v3 %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: argand-opt --legalize=arch=sm_90 %s > %t && FileCheck %s --check-prefixes=CHECK,GPU < %t
// A dump compiles again, so a second run must find nothing to do.
// RUN: argand-opt --legalize=arch=sm_90 %t | FileCheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: @short_line(
// CHECK-NEXT: %[[I:.*]] = argand.check_index
// CHECK-NEXT: argand.scatter sum %arg0 at %[[I]] along 0 :
// CHECK-NEXT: return
func.func @short_line(%x: tensor<128xf32>, %i: tensor<128xi64>) -> tensor<9000xf32> {
  %y = argand.scatter sum %x at %i along 0 : (tensor<128xf32>, tensor<128xi64>) -> tensor<9000xf32>
  return %y : tensor<9000xf32>
}

// CHECK-LABEL: @few_positions(
// CPU: argand.scatter max %arg0
// GPU: argand.scatter max {{.*}} (tensor<32x128xf32>, tensor<32x128xi64>) -> tensor<32x10xf32>
// GPU-NEXT: argand.reduce max
func.func @few_positions(%x: tensor<4096xf32>, %i: tensor<4096xi64>) -> tensor<10xf32> {
  %y = argand.scatter max %x at %i along 0 : (tensor<4096xf32>, tensor<4096xi64>) -> tensor<10xf32>
  return %y : tensor<10xf32>
}

// One copy of the expanded indices is sorted.
// CHECK-LABEL: @many_positions(
// CPU: argand.scatter sum %arg0
// GPU: argand.merge {{.*}} along 0 run 1 ways 16 : tensor<2000x1xi32>
// GPU-NEXT: argand.merge {{.*}} run 16 ways 16
// GPU-NEXT: argand.merge {{.*}} run 256 ways 8
// GPU: argand.reduce sum {{.*}} -> tensor<63x1x64xf32>
// GPU: argand.reduce sum {{.*}} -> tensor<2x1x1x64xf32>
// GPU: argand.scatter sum {{.*}} {argand.sorted} : (tensor<2000x64xf32>, tensor<2000x1xi32>)
// CHECK-NEXT: return
func.func @many_positions(%x: tensor<2000x64xf32>, %i: tensor<2000x1xi64>) -> tensor<900x64xf32> {
  %checked = argand.check_index "index" %i below 900 : tensor<2000x1xi64>
  %all = argand.broadcast %checked : (tensor<2000x1xi64>) -> tensor<2000x64xi64>
  %y = argand.scatter sum %x at %all along 0
      : (tensor<2000x64xf32>, tensor<2000x64xi64>) -> tensor<900x64xf32>
  return %y : tensor<900x64xf32>
}
