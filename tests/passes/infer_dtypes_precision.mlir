// RUN: argand-opt %s --infer-dtypes=precision=64 > %t
// RUN: FileCheck %s -DREAL=f64 --check-prefixes=CHECK,PLAIN < %t
// RUN: argand-opt %t --infer-dtypes=precision=64 | diff %t -
// RUN: argand-opt %s --infer-dtypes=precision=32 > %t
// RUN: FileCheck %s -DREAL=f32 --check-prefixes=CHECK,PLAIN < %t
// RUN: argand-opt %t --infer-dtypes=precision=32 | diff %t -
// RUN: argand-opt %s --infer-dtypes=precision=bf16-mixed > %t
// RUN: FileCheck %s -DREAL=f32 --check-prefixes=CHECK,MIXED < %t
// RUN: argand-opt %t --infer-dtypes=precision=bf16-mixed | diff %t -
// RUN: not argand-opt %s --infer-dtypes=precision=16 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: the precision must be 64, 32 or bf16-mixed, but is '16'

// CHECK: argand.initial "z" = dense<(1.000000e+00,2.000000e+00)> : tensor<1xcomplex<[[REAL]]>>
// CHECK: argand.initial "w" = dense<[1.000000e+00, 2.000000e+00]> : tensor<2x[[REAL]]>
// CHECK: argand.initial "step" = dense<7> : tensor<i64>
argand.initial "z" = dense<(1.0, 2.0)> : tensor<1xcomplex<f32>>
argand.initial "w" = dense<[1.0, 2.0]> : tensor<2xbf16>
argand.initial "step" = dense<7> : tensor<i64>

// CHECK-LABEL: @ports
// CHECK-SAME: tensor<1xcomplex<[[REAL]]>> {argand.state = "z"}
// CHECK-SAME: tensor<2x[[REAL]]> {argand.state = "w"}
// CHECK-SAME: tensor<i64> {argand.state = "step"}
// CHECK-SAME: -> (tensor<1xcomplex<[[REAL]]>> {argand.state = "z"})
func.func @ports(%z: tensor<1xcomplex<f32>> {argand.state = "z"},
                 %w: tensor<2xbf16> {argand.state = "w"},
                 %step: tensor<i64> {argand.state = "step"})
    -> (tensor<1xcomplex<f32>> {argand.state = "z"}) {
  return %z : tensor<1xcomplex<f32>>
}

// A widened float would print as 0.10000000149011612.
// CHECK-LABEL: @literal
// CHECK: argand.convert %arg0 : (tensor<2xi64>) -> tensor<2x[[REAL]]>
// CHECK: argand.constant dense<1.000000e-01> : tensor<[[REAL]]>
func.func @literal(%n: tensor<2xi64>) -> tensor<2xf32> {
  %tenth = argand.literal dense<0.1> : tensor<f64> as tensor<f32>
  %0 = argand.mul %n, %tenth : (tensor<2xi64>, tensor<f32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @integers_become_floats
// CHECK: %[[X:.*]] = argand.convert %arg0 : (tensor<i64>) -> tensor<[[REAL]]>
// CHECK: argand.sqrt %[[X]] : tensor<[[REAL]]>
func.func @integers_become_floats(%n: tensor<i64>) -> tensor<f32> {
  %0 = argand.sqrt %n : (tensor<i64>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @written_dtypes
// CHECK: argand.constant dense<1.000000e+00> : tensor<2x[[REAL]]>
// CHECK: argand.convert %arg0 : (tensor<2x[[REAL]]>) -> tensor<2xcomplex<[[REAL]]>>
// CHECK: argand.grad {{.*}} -> tensor<2x[[REAL]]>
func.func @written_dtypes(%x: tensor<2xf16>) -> tensor<2xf16> {
  %seed = argand.constant dense<1.0> : tensor<2xf64>
  %y = argand.convert %x : (tensor<2xf16>) -> tensor<2xcomplex<f64>>
  %g = argand.grad %y seed %seed wrt (%x)
      : (tensor<2xcomplex<f64>>, tensor<2xf64>, tensor<2xf16>) -> tensor<2xf16>
  return %g : tensor<2xf16>
}

// CHECK-LABEL: @real_matmul
// PLAIN-NEXT: %[[Y:.*]] = argand.matmul %arg0, %arg0 : tensor<2x2x[[REAL]]>
// MIXED:      %[[NARROW:.*]] = argand.matmul {{.*}} : tensor<2x2xbf16>
// MIXED-NEXT: %[[Y:.*]] = argand.convert %[[NARROW]] : (tensor<2x2xbf16>) -> tensor<2x2xf32>
// CHECK-NEXT: argand.reduce sum %[[Y]] over [0] : (tensor<2x2x[[REAL]]>)
func.func @real_matmul(%x: tensor<2x2xf32>) -> tensor<1x2xf32> {
  %0 = argand.matmul %x, %x : tensor<2x2xf32>
  %1 = argand.reduce sum %0 over [0] : (tensor<2x2xf32>) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}

// CHECK-LABEL: @complex_matmul
// CHECK-NEXT: argand.matmul %arg0, %arg0 : tensor<2x2xcomplex<[[REAL]]>>
func.func @complex_matmul(%z: tensor<2x2xcomplex<f64>>) -> tensor<2x2xcomplex<f64>> {
  %0 = argand.matmul %z, %z : tensor<2x2xcomplex<f64>>
  return %0 : tensor<2x2xcomplex<f64>>
}

// CHECK-LABEL: @fusion
// CHECK: argand.neg {{.*}} : tensor<2x[[REAL]]>
func.func @fusion(%x: tensor<2xf16>) -> tensor<2xf16> {
  %0 = argand.fusion "k" loop over [2] reducing [] (%x) : (tensor<2xf16>) -> tensor<2xf16> {
  ^bb0(%a: tensor<2xf16>):
    %1 = argand.neg %a : tensor<2xf16>
    argand.yield %1 : tensor<2xf16>
  }
  return %0 : tensor<2xf16>
}
