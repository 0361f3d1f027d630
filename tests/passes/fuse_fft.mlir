// RUN: argand-opt --fuse %s | FileCheck %s

!c = complex<f32>

// One kernel, whose loops run over the 16 bins that are kept.
// CHECK: argand.fusion "fft0" fft over [8, 16, 1, 64] reducing [3]
// CHECK-NEXT: ^bb0
// CHECK-NEXT: argand.exp
// CHECK-NEXT: argand.fft
// CHECK-NEXT: argand.slice
// CHECK-NEXT: argand.abs
// CHECK-NOT: argand.fusion
func.func @step(%x: tensor<8x64x!c> {argand.input = "x"}) -> (tensor<8x16xf32> {argand.output = "y"}) {
  %field = argand.exp %x : tensor<8x64x!c>
  %bins = argand.fft fft %field over [1] : (tensor<8x64x!c>) -> tensor<8x64x!c>
  %low = argand.slice %bins from [0, 0] by [1, 1] : (tensor<8x64x!c>) -> tensor<8x16x!c>
  %y = argand.abs %low : (tensor<8x16x!c>) -> tensor<8x16xf32>
  return %y : tensor<8x16xf32>
}
