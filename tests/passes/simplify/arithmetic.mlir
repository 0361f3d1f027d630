// RUN: argand-opt --simplify %s | FileCheck %s

// CHECK-LABEL: @identities(
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = argand.constant dense<0.0> : tensor<4xf32>
  %one = argand.constant dense<1.0> : tensor<4xf32>
  %minus_one = argand.constant dense<-1.0> : tensor<4xf32>
  %a = argand.mul %one, %x : tensor<4xf32>
  %b = argand.add %zero, %a : tensor<4xf32>
  %c = argand.sub %b, %zero : tensor<4xf32>
  %d = argand.div %c, %one : tensor<4xf32>
  %e = argand.mul %d, %minus_one : tensor<4xf32>
  %f = argand.neg %e : tensor<4xf32>
  return %f : tensor<4xf32>
}

// CHECK-LABEL: @keeps_the_shape(
// CHECK-NEXT: argand.broadcast %arg0 : (tensor<4xf32>) -> tensor<2x4xf32>
// CHECK-NEXT: return
func.func @keeps_the_shape(%x: tensor<4xf32>) -> tensor<2x4xf32> {
  %one = argand.constant dense<1.0> : tensor<2x4xf32>
  %a = argand.mul %x, %one : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return %a : tensor<2x4xf32>
}

// CHECK-LABEL: @only_integers_vanish_times_zero(
// CHECK-DAG: %[[NONE:.*]] = argand.constant dense<0> : tensor<i32>
// CHECK-DAG: %[[A:.*]] = argand.mul %arg0
// CHECK-NEXT: return %[[A]], %[[NONE]]
func.func @only_integers_vanish_times_zero(%x: tensor<f32>, %n: tensor<i32>)
    -> (tensor<f32>, tensor<i32>) {
  %zero = argand.constant dense<0.0> : tensor<f32>
  %none = argand.constant dense<0> : tensor<i32>
  %a = argand.mul %x, %zero : tensor<f32>
  %b = argand.mul %n, %none : tensor<i32>
  return %a, %b : tensor<f32>, tensor<i32>
}

// CHECK-LABEL: @keeps_what_a_nan_would_show(
// CHECK-NEXT: argand.sub %arg0, %arg0
// CHECK-NEXT: argand.div %arg0, %arg0
func.func @keeps_what_a_nan_would_show(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %a = argand.sub %x, %x : tensor<f32>
  %b = argand.div %x, %x : tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @absorbs_negations(
// CHECK-NEXT: argand.sub %arg1, %arg0
// CHECK-NEXT: argand.add %arg0, %arg1
// CHECK-NEXT: argand.mul %arg0, %arg1
// CHECK-NEXT: return
func.func @absorbs_negations(%x: tensor<f32>, %y: tensor<f32>)
    -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %minus_x = argand.neg %x : tensor<f32>
  %minus_y = argand.neg %y : tensor<f32>
  %a = argand.add %minus_x, %y : tensor<f32>
  %b = argand.sub %x, %minus_y : tensor<f32>
  %c = argand.mul %minus_x, %minus_y : tensor<f32>
  return %a, %b, %c : tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @divides_by_exact_reciprocals_only(
// CHECK: %[[EIGHTH:.*]] = argand.constant dense<1.250000e-01>
// CHECK: argand.mul %arg0, %[[EIGHTH]]
// CHECK-NEXT: argand.div
// CHECK-NEXT: argand.div
func.func @divides_by_exact_reciprocals_only(%x: tensor<f32>) -> tensor<f32> {
  %eight = argand.constant dense<8.0> : tensor<f32>
  %three = argand.constant dense<3.0> : tensor<f32>
  %subnormal = argand.constant dense<0x00000001> : tensor<f32>
  %a = argand.div %x, %eight : tensor<f32>
  %b = argand.div %a, %three : tensor<f32>
  %c = argand.div %b, %subnormal : tensor<f32>
  return %c : tensor<f32>
}

// CHECK-LABEL: @power_0(
// CHECK-NEXT: argand.constant dense<1.0
// CHECK-NEXT: argand.broadcast
// CHECK-NEXT: return
func.func @power_0(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<0.0> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @power_1(
// CHECK-NEXT: return %arg0
func.func @power_1(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<1.0> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @power_2(
// CHECK-NEXT: argand.mul %arg0, %arg0
// CHECK-NEXT: return
func.func @power_2(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<2.0> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @power_3(
// CHECK-NEXT: %[[SQUARE:.*]] = argand.mul %arg0, %arg0
// CHECK-NEXT: argand.mul %[[SQUARE]], %arg0
// CHECK-NEXT: return
func.func @power_3(%x: tensor<4xi32>) -> tensor<4xi32> {
  %e = argand.constant dense<3> : tensor<i32>
  %y = argand.pow %x, %e : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @power_minus_1(
// CHECK-NEXT: %[[ONE:.*]] = argand.constant dense<1.0
// CHECK-NEXT: argand.div %[[ONE]], %arg0
// CHECK-NEXT: return
func.func @power_minus_1(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<-1.0> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @power_minus_2_of_f16_inverts_first_in_f32(
// CHECK: argand.convert %arg0 : (tensor<4xf16>) -> tensor<4xf32>
// CHECK-NEXT: argand.div
// CHECK-NEXT: argand.mul
// CHECK-NEXT: argand.convert
func.func @power_minus_2_of_f16_inverts_first_in_f32(%x: tensor<4xf16>) -> tensor<4xf16> {
  %e = argand.constant dense<-2.0> : tensor<f16>
  %y = argand.pow %x, %e : (tensor<4xf16>, tensor<f16>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// CHECK-LABEL: @power_half(
// CHECK-NEXT: argand.sqrt %arg0
// CHECK-NEXT: return
func.func @power_half(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<0.5> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @power_minus_half(
// CHECK: argand.sqrt %arg0
// CHECK-NEXT: argand.div
// CHECK-NEXT: return
func.func @power_minus_half(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<-0.5> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @keeps_other_powers(
// CHECK: argand.pow
func.func @keeps_other_powers(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = argand.constant dense<2.5> : tensor<f32>
  %y = argand.pow %x, %e : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @keeps_negative_powers_of_integers(
// CHECK: argand.pow
func.func @keeps_negative_powers_of_integers(%x: tensor<4xi32>) -> tensor<4xi32> {
  %e = argand.constant dense<-1> : tensor<i32>
  %y = argand.pow %x, %e : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @selects(
// CHECK-NEXT: return %arg2
func.func @selects(%c: tensor<i1>, %x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %false = argand.constant dense<false> : tensor<i1>
  %a = argand.select %false, %x, %y : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
  %b = argand.select %c, %a, %y : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %b : tensor<f32>
}

// CHECK-LABEL: @exact_round_trip(
// CHECK-NEXT: return %arg0
func.func @exact_round_trip(%x: tensor<f32>) -> tensor<f32> {
  %a = argand.convert %x : (tensor<f32>) -> tensor<f64>
  %b = argand.convert %a : (tensor<f64>) -> tensor<f32>
  %c = argand.convert %b : tensor<f32>
  return %c : tensor<f32>
}

// CHECK-LABEL: @keeps_lossy_round_trips(
// CHECK-COUNT-4: argand.convert
func.func @keeps_lossy_round_trips(%x: tensor<bf16>, %n: tensor<i32>)
    -> (tensor<bf16>, tensor<i32>) {
  %a = argand.convert %x : (tensor<bf16>) -> tensor<f16>
  %b = argand.convert %a : (tensor<f16>) -> tensor<bf16>
  %c = argand.convert %n : (tensor<i32>) -> tensor<f32>
  %d = argand.convert %c : (tensor<f32>) -> tensor<i32>
  return %b, %d : tensor<bf16>, tensor<i32>
}
