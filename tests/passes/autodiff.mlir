// RUN: argand-opt %s --autodiff | FileCheck %s --implicit-check-not=argand.grad

!R = tensor<3xf32>
!C = tensor<3xcomplex<f32>>

// CHECK-LABEL: @a_product_conjugates_the_other_operand
// CHECK: %[[B:.*]] = argand.conj %arg1
// CHECK-NEXT: %[[DA:.*]] = argand.mul %arg2, %[[B]]
// CHECK-NEXT: return %[[DA]]
func.func @a_product_conjugates_the_other_operand(%a: !C, %b: !C, %g: !C) -> !C {
  %y = argand.mul %a, %b : !C
  %da = argand.grad %y seed %g wrt (%a) : (!C, !C, !C) -> !C
  return %da : !C
}

// CHECK-LABEL: @a_real_input_receives_the_real_part
// CHECK: %[[DX:.*]] = argand.real %arg1
// CHECK-NEXT: return %[[DX]]
func.func @a_real_input_receives_the_real_part(%x: !R, %g: !C) -> !R {
  %z = argand.convert %x : (!R) -> !C
  %dx = argand.grad %z seed %g wrt (%x) : (!C, !C, !R) -> !R
  return %dx : !R
}

// CHECK-LABEL: @a_broadcast_operand_receives_a_sum
// CHECK: %[[SUM:.*]] = argand.reduce sum %arg2 over [0]
// CHECK-NEXT: %[[DB:.*]] = argand.reshape %[[SUM]]
// CHECK-NEXT: return %arg2, %[[DB]]
!M = tensor<2x3xf32>
func.func @a_broadcast_operand_receives_a_sum(%x: !M, %bias: !R, %g: !M) -> (!M, !R) {
  %y = argand.add %x, %bias : (!M, !R) -> !M
  %dx, %db = argand.grad %y seed %g wrt (%x, %bias) : (!M, !M, !M, !R) -> (!M, !R)
  return %dx, %db : !M, !R
}

// CHECK-LABEL: @uses_accumulate
// CHECK: %[[Y:.*]] = argand.exp %arg0
// CHECK: %[[THROUGH:.*]] = argand.mul %arg1, %[[Y]]
// CHECK-NEXT: %[[DX:.*]] = argand.add %arg1, %[[THROUGH]]
// CHECK-NEXT: return %[[DX]]
func.func @uses_accumulate(%x: !R, %g: !R) -> !R {
  %exp = argand.exp %x : !R
  %y = argand.add %x, %exp : !R
  %dx = argand.grad %y seed %g wrt (%x) : (!R, !R, !R) -> !R
  return %dx : !R
}

// CHECK-LABEL: @the_walk_ends_at_an_intermediate_value
// CHECK-NOT: argand.cos
// CHECK: %[[DH:.*]] = argand.neg %arg1
// CHECK-NEXT: return %[[DH]]
func.func @the_walk_ends_at_an_intermediate_value(%x: !R, %g: !R) -> !R {
  %h = argand.sin %x : !R
  %y = argand.neg %h : !R
  %dh = argand.grad %y seed %g wrt (%h) : (!R, !R, !R) -> !R
  return %dh : !R
}

// CHECK-LABEL: @stop_gradient_gives_zero_and_vanishes
// CHECK-NEXT: %[[Y:.*]] = argand.sin %arg0
// CHECK-NEXT: %[[ZERO:.*]] = argand.constant dense<0.000000e+00>
// CHECK-NEXT: %[[DX:.*]] = argand.broadcast %[[ZERO]]
// CHECK-NEXT: return %[[Y]], %[[DX]]
func.func @stop_gradient_gives_zero_and_vanishes(%x: !R, %g: !R) -> (!R, !R) {
  %held = argand.stop_gradient %x : !R
  %y = argand.sin %held : !R
  %dx = argand.grad %y seed %g wrt (%x) : (!R, !R, !R) -> !R
  return %y, %dx : !R, !R
}

// CHECK-LABEL: @gradients_nest
// CHECK: argand.cos %arg0
// CHECK: %[[GG:.*]] = argand.mul %arg1, %arg1
// CHECK-DAG: %[[MINUS:.*]] = argand.neg %[[GG]]
// CHECK-DAG: %[[SIN:.*]] = argand.sin %arg0
// CHECK: %[[DDX:.*]] = argand.mul %[[MINUS]], %[[SIN]]
// CHECK-NEXT: return %[[DDX]]
func.func @gradients_nest(%x: !R, %g: !R) -> !R {
  %y = argand.sin %x : !R
  %dx = argand.grad %y seed %g wrt (%x) : (!R, !R, !R) -> !R
  %ddx = argand.grad %dx seed %g wrt (%x) : (!R, !R, !R) -> !R
  return %ddx : !R
}

// The first gradient equals its seed, yet `y` depends on it once, not twice.
// CHECK-LABEL: @a_gradient_is_a_value_of_its_own
// CHECK: return %arg2
func.func @a_gradient_is_a_value_of_its_own(%x: !R, %g: !R, %h: !R) -> !R {
  %dx = argand.grad %x seed %g wrt (%x) : (!R, !R, !R) -> !R
  %y = argand.add %dx, %g : !R
  %d = argand.grad %y seed %h wrt (%dx) : (!R, !R, !R) -> !R
  return %d : !R
}
