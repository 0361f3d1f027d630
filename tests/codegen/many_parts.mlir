// A CPU branches to one of many parts, and selects among a few.
// RUN: rm -rf %t && argand-compile %s -o %t.argand --cpu-arch x86-64-v3 --dump-dir %t
// RUN: cat %t/*-kernels.mlir | FileCheck %s --implicit-check-not='scf.if {{.*}}vector'

!part = tensor<1x64xf32>

// CHECK-LABEL: llvm.func internal @section0(
// CHECK-COUNT-3: scf.if {{.*}} -> (vector<8xf32>)
func.func @many(%a: !part {argand.input = "a"}, %b: !part {argand.input = "b"},
                %c: !part {argand.input = "c"}, %d: !part {argand.input = "d"})
    -> (tensor<4x64xf32> {argand.output = "y"}) {
  %sum = argand.add %a, %b : !part
  %product = argand.mul %c, %d : !part
  %y = argand.concat %a, %sum, %product, %d along 0 : (!part, !part, !part, !part) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}

// CHECK-LABEL: llvm.func internal @section1(
// CHECK: arith.select {{.*}}vector<8xf32>
func.func @few(%a: !part {argand.input = "a"}, %b: !part {argand.input = "b"})
    -> (tensor<2x64xf32> {argand.output = "y"}) {
  %y = argand.concat %a, %b along 0 : (!part, !part) -> tensor<2x64xf32>
  return %y : tensor<2x64xf32>
}
