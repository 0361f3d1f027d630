// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @double_conjugate(
// CHECK-NEXT: return %arg0, %arg1
func.func @double_conjugate(%z: tensor<complex<f32>>, %x: tensor<f32>)
    -> (tensor<complex<f32>>, tensor<f32>) {
  %a = argand.conj %z : tensor<complex<f32>>
  %b = argand.conj %a : tensor<complex<f32>>
  %c = argand.conj %x : tensor<f32>
  return %b, %c : tensor<complex<f32>>, tensor<f32>
}

// CHECK-LABEL: @parts_of_a_conjugated_pair(
// CHECK-NEXT: %[[IM:.*]] = argand.neg %arg1
// CHECK-NEXT: return %arg0, %[[IM]]
func.func @parts_of_a_conjugated_pair(%x: tensor<f32>, %y: tensor<f32>)
    -> (tensor<f32>, tensor<f32>) {
  %z = argand.complex %x, %y : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>
  %w = argand.conj %z : tensor<complex<f32>>
  %re = argand.real %w : (tensor<complex<f32>>) -> tensor<f32>
  %im = argand.imag %w : (tensor<complex<f32>>) -> tensor<f32>
  return %re, %im : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @parts_of_a_converted_real(
// CHECK-DAG: %[[ZERO:.*]] = argand.constant dense<0.0
// CHECK-DAG: %[[MINUS_ZERO:.*]] = argand.constant dense<-0.0
// CHECK-NEXT: %[[RE:.*]] = argand.convert %arg0 : (tensor<f32>) -> tensor<f64>
// CHECK-NEXT: %[[W:.*]] = argand.complex %[[RE]], %[[MINUS_ZERO]]
// CHECK-NEXT: return %[[RE]], %[[ZERO]], %[[W]]
func.func @parts_of_a_converted_real(%x: tensor<f32>)
    -> (tensor<f64>, tensor<f64>, tensor<complex<f64>>) {
  %z = argand.convert %x : (tensor<f32>) -> tensor<complex<f64>>
  %re = argand.real %z : (tensor<complex<f64>>) -> tensor<f64>
  %im = argand.imag %z : (tensor<complex<f64>>) -> tensor<f64>
  %w = argand.conj %z : tensor<complex<f64>>
  return %re, %im, %w : tensor<f64>, tensor<f64>, tensor<complex<f64>>
}

// CHECK-LABEL: @rejoins_parts_in_order_only(
// CHECK: %[[SWAPPED:.*]] = argand.complex
// CHECK-NEXT: return %arg0, %[[SWAPPED]]
func.func @rejoins_parts_in_order_only(%z: tensor<complex<f32>>)
    -> (tensor<complex<f32>>, tensor<complex<f32>>) {
  %re = argand.real %z : (tensor<complex<f32>>) -> tensor<f32>
  %im = argand.imag %z : (tensor<complex<f32>>) -> tensor<f32>
  %same = argand.complex %re, %im : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>
  %swapped = argand.complex %im, %re : (tensor<f32>, tensor<f32>) -> tensor<complex<f32>>
  return %same, %swapped : tensor<complex<f32>>, tensor<complex<f32>>
}

// CHECK-LABEL: @squared_modulus(
// CHECK-NEXT: %[[RE:.*]] = argand.real %arg0
// CHECK-NEXT: %[[IM:.*]] = argand.imag %arg0
// CHECK-DAG: argand.mul %[[RE]], %[[RE]]
// CHECK-DAG: argand.mul %[[IM]], %[[IM]]
// CHECK-NEXT: argand.add
// CHECK-NEXT: return
func.func @squared_modulus(%z: tensor<complex<f32>>) -> tensor<f32> {
  %w = argand.conj %z : tensor<complex<f32>>
  %a = argand.abs %z : (tensor<complex<f32>>) -> tensor<f32>
  %b = argand.abs %w : (tensor<complex<f32>>) -> tensor<f32>
  %c = argand.mul %a, %b : tensor<f32>
  return %c : tensor<f32>
}

// CHECK-LABEL: @gradient_of_squared_modulus(
// CHECK-NEXT: %[[TWICE:.*]] = argand.add %arg1, %arg1
// CHECK-NEXT: %[[G:.*]] = argand.convert %[[TWICE]]
// CHECK-NEXT: argand.mul %[[G]], %arg0
// CHECK-NEXT: return
func.func @gradient_of_squared_modulus(%z: tensor<complex<f32>>, %g: tensor<f32>)
    -> tensor<complex<f32>> {
  %r = argand.abs %z : (tensor<complex<f32>>) -> tensor<f32>
  %a = argand.mul %g, %r : tensor<f32>
  %b = argand.mul %g, %r : tensor<f32>
  %sum = argand.add %a, %b : tensor<f32>
  %c = argand.convert %sum : (tensor<f32>) -> tensor<complex<f32>>
  %sign = argand.sign %z : tensor<complex<f32>>
  %d = argand.mul %c, %sign : tensor<complex<f32>>
  return %d : tensor<complex<f32>>
}

// CHECK-LABEL: @keeps_a_modulus_that_is_no_factor(
// CHECK: argand.sign
func.func @keeps_a_modulus_that_is_no_factor(%x: tensor<f32>, %g: tensor<f32>) -> tensor<f32> {
  %r = argand.abs %x : tensor<f32>
  %quotient = argand.div %g, %r : tensor<f32>
  %sum = argand.add %g, %r : tensor<f32>
  %a = argand.mul %quotient, %sum : tensor<f32>
  %sign = argand.sign %x : tensor<f32>
  %b = argand.mul %a, %sign : tensor<f32>
  return %b : tensor<f32>
}
