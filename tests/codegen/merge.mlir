// Only GPUs sort a scatter's indices.
// RUN: argand-compile %s -o %t.argand --target cuda
// RUN: not argand-compile %s -o %t.argand --target cpu 2>&1 | FileCheck %s

// CHECK: holds a merge, for which only GPUs have a kernel
func.func @step(%x: tensor<8xi32> {argand.input = "x"}) -> (tensor<8xi32> {argand.output = "y"}) {
  %y = argand.merge %x along 0 run 2 ways 4 : tensor<8xi32>
  return %y : tensor<8xi32>
}
