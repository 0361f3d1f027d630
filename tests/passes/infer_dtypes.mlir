// RUN: argand-opt %s --infer-dtypes > %t
// RUN: FileCheck %s < %t
// RUN: argand-opt %t --infer-dtypes | diff %t -

// CHECK-LABEL: @tensors_promote
// CHECK: %[[A:.*]] = argand.convert %arg0 : (tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f64>>
// CHECK: %[[B:.*]] = argand.convert %arg1 : (tensor<2xf64>) -> tensor<2xcomplex<f64>>
// CHECK: argand.add %[[A]], %[[B]] : tensor<2xcomplex<f64>>
func.func @tensors_promote(%a: tensor<2xcomplex<f32>>, %b: tensor<2xf64>) -> tensor<2xcomplex<f64>> {
  %0 = argand.add %a, %b : (tensor<2xcomplex<f32>>, tensor<2xf64>) -> tensor<2xcomplex<f64>>
  return %0 : tensor<2xcomplex<f64>>
}

// CHECK-LABEL: @zero_dim_is_weak
// CHECK: %[[B:.*]] = argand.convert %arg1 : (tensor<f64>) -> tensor<f32>
// CHECK: argand.mul %arg0, %[[B]]
func.func @zero_dim_is_weak(%a: tensor<2xf32>, %b: tensor<f64>) -> tensor<2xf32> {
  %0 = argand.mul %a, %b : (tensor<2xf32>, tensor<f64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @literal_rounds_once_for_each_use
// CHECK-NEXT: %[[A:.*]] = argand.constant dense<1.000000e-01> : tensor<f64>
// CHECK-NEXT: argand.mul %arg0, %[[A]]
// CHECK-NEXT: %[[B:.*]] = argand.constant dense<1.000000e-01> : tensor<f32>
// CHECK-NEXT: argand.convert %arg1 : (tensor<2xi32>) -> tensor<2xf32>
func.func @literal_rounds_once_for_each_use(%a: tensor<2xf64>, %b: tensor<2xi32>)
    -> (tensor<2xf64>, tensor<2xf32>) {
  %tenth = argand.literal dense<0.1> : tensor<f64> as tensor<f32>
  %0 = argand.mul %a, %tenth : (tensor<2xf64>, tensor<f32>) -> tensor<2xf64>
  %1 = argand.mul %tenth, %b : (tensor<f32>, tensor<2xi32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf64>, tensor<2xf32>
}

// CHECK-LABEL: @converted_literal
// CHECK-NEXT: argand.constant dense<1.000000e-01> : tensor<f64>
func.func @converted_literal() -> tensor<f64> {
  %tenth = argand.literal dense<0.1> : tensor<f64> as tensor<f32>
  %0 = argand.convert %tenth : (tensor<f32>) -> tensor<f64>
  return %0 : tensor<f64>
}

// CHECK-LABEL: @literal_keeps_f32_in_16_bit_arithmetic
// CHECK-NEXT: %[[X:.*]] = argand.convert %arg0 : (tensor<2xbf16>) -> tensor<2xf32>
// CHECK-NEXT: %[[DECAY:.*]] = argand.constant dense<9.990000e-01> : tensor<f32>
// CHECK-NEXT: %[[WIDE:.*]] = argand.mul %[[X]], %[[DECAY]]
// CHECK-NEXT: %[[Y:.*]] = argand.convert %[[WIDE]] : (tensor<2xf32>) -> tensor<2xbf16>
// CHECK-NEXT: %[[ONE:.*]] = argand.constant dense<1.000000e+00> : tensor<bf16>
// CHECK-NEXT: argand.compare eq %[[Y]], %[[ONE]]
func.func @literal_keeps_f32_in_16_bit_arithmetic(%x: tensor<2xbf16>) -> tensor<2xi1> {
  %decay = argand.literal dense<0.999> : tensor<f64> as tensor<f32>
  %0 = argand.mul %x, %decay : (tensor<2xbf16>, tensor<f32>) -> tensor<2xbf16>
  %1 = argand.compare eq %0, %decay : (tensor<2xbf16>, tensor<f32>) -> tensor<2xi1>
  return %1 : tensor<2xi1>
}

// CHECK-LABEL: @condition_is_not_promoted
// CHECK-NEXT: %[[TRUE:.*]] = argand.constant dense<true>
// CHECK-NEXT: %[[B:.*]] = argand.convert %arg1 : (tensor<2xi64>) -> tensor<2xf16>
// CHECK-NEXT: argand.select %[[TRUE]], %arg0, %[[B]]
func.func @condition_is_not_promoted(%a: tensor<2xf16>, %b: tensor<2xi64>) -> tensor<2xf16> {
  %true = argand.literal dense<true> : tensor<i1> as tensor<i1>
  %0 = argand.select %true, %a, %b : (tensor<i1>, tensor<2xf16>, tensor<2xi64>) -> tensor<2xf16>
  return %0 : tensor<2xf16>
}

// CHECK-LABEL: @differentiated_literal_stays_one_value
// CHECK-NEXT: %[[X:.*]] = argand.constant dense<3.000000e+00> : tensor<f32>
// CHECK-NEXT: %[[Y:.*]] = argand.mul %[[X]], %[[X]]
// CHECK-NEXT: %[[SEED:.*]] = argand.constant dense<1.000000e+00> : tensor<f32>
// CHECK-NEXT: argand.grad %[[Y]] seed %[[SEED]] wrt(%[[X]])
func.func @differentiated_literal_stays_one_value() -> tensor<f32> {
  %x = argand.literal dense<3.0> : tensor<f64> as tensor<f32>
  %one = argand.literal dense<1> : tensor<i64> as tensor<i64>
  %y = argand.mul %x, %x : tensor<f32>
  %g = argand.grad %y seed %one wrt (%x) : (tensor<f32>, tensor<i64>, tensor<f32>) -> tensor<f32>
  return %g : tensor<f32>
}

// CHECK-LABEL: @nothing_is_merged_or_dropped
// CHECK-NEXT: argand.constant
// CHECK-NEXT: argand.constant
// CHECK-NEXT: argand.convert %arg0 : tensor<f32>
// CHECK-NEXT: argand.add
// CHECK-NEXT: return
func.func @nothing_is_merged_or_dropped(%x: tensor<f32>) -> tensor<f32> {
  %a = argand.constant dense<1.0> : tensor<f32>
  %b = argand.constant dense<1.0> : tensor<f32>
  %same = argand.convert %x : tensor<f32>
  %sum = argand.add %a, %b : tensor<f32>
  return %same : tensor<f32>
}
