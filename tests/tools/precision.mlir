// RUN: argand-compile %s -o %t --precision 64
// RUN: argand-run %t --inspect | FileCheck %s -DREAL=f64 -DCOMPLEX=c128
// RUN: argand-compile %s -o %t --precision=32
// RUN: argand-run %t --inspect | FileCheck %s -DREAL=f32 -DCOMPLEX=c64
// RUN: argand-compile %s -o %t --precision bf16-mixed --target cuda
// RUN: argand-run %t --inspect | FileCheck %s -DREAL=f32 -DCOMPLEX=c64
// RUN: not argand-compile %s -o %t --precision 16 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: the precision must be 64, 32 or bf16-mixed, but is '16'

// CHECK-DAG: input x [[REAL]][2]
// CHECK-DAG: state z [[COMPLEX]][2]
// CHECK-DAG: state step i64[]
func.func @scale(%x: tensor<2xf16> {argand.input = "x"},
                 %z: tensor<2xcomplex<f64>> {argand.state = "z"},
                 %step: tensor<i64> {argand.state = "step"})
    -> (tensor<2xcomplex<f64>> {argand.state = "z"}, tensor<i64> {argand.state = "step"}) {
  %scaled = argand.mul %x, %z : (tensor<2xf16>, tensor<2xcomplex<f64>>) -> tensor<2xcomplex<f64>>
  %doubled = argand.add %step, %step : tensor<i64>
  return %scaled, %doubled : tensor<2xcomplex<f64>>, tensor<i64>
}
